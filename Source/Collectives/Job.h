// The job that this worker is a part of.
#pragma once

#include "Collectives/LinkCollectives.h"
#include "Lockstep/Workers.h"

#include <functional>
#include <memory>
#include <mutex>

namespace lockstep
{
struct Job
{
    /// All the workers, by the fastest way.
    std::shared_ptr<Collectives> collectives;

    /// All the workers, by the back end's messages. Subgroups come from this. It may be `collectives`.
    std::shared_ptr<LinkCollectives> network;
    std::shared_ptr<Link> link;

    std::vector<std::string> hosts; ///< By rank.
    size_t localRank = 0;

    /// Those that a program may ask for without being refused.
    std::vector<CNTK::DistributedBackend> backends;

    std::once_flag makesCommunicator;
    CNTK::DistributedCommunicatorPtr communicator;
};

/// The first call waits for the other ranks, picks the transport and divides the host's cores.
Job& JoinJob(CNTK::DistributedBackend option = CNTK::DistributedBackend::Auto);

/// Does nothing before joining, or in a job of one worker without MPI.
void LeaveJob();

/// Makes the calling thread a worker of `job` rather than of the process's job, or with null undoes that.
void AdoptJob(Job* job);
bool HasAdoptedJob();

/// A job whose workers are all in this process.
std::unique_ptr<Job> NewSerialJob(const std::shared_ptr<Link>& link);

/// Logs the one line that says which back end was chosen.
void AnnounceBackend(const std::string& description);
} // namespace lockstep
