// Joining and leaving a distributed job. A Job holds this worker's connections to all ranks, like PyTorch's default
// process group or MPI_COMM_WORLD.
#pragma once

#include "Collectives/LinkCollectives.h"
#include "Lockstep/Workers.h"

#include <memory>
#include <mutex>

namespace lockstep
{
struct Job
{
    /// The collectives among all workers, over the fastest transport: shared memory on one host, or else `network`.
    std::shared_ptr<Collectives> collectives;

    /// The collectives among all workers, over `link`. Subgroups are made from these.
    std::shared_ptr<LinkCollectives> network;
    std::shared_ptr<Link> link;

    std::vector<std::string> hosts; ///< The host name of each rank.
    size_t localRank = 0;

    /// The back ends that a later JoinJob may ask for. The first is Auto, and the second is the link's back end.
    std::vector<CNTK::DistributedBackend> backends;

    /// The public communicator of all workers, which is created on first use.
    std::once_flag makesCommunicator;
    CNTK::DistributedCommunicatorPtr communicator;
};

/// Returns this worker's job. The first call connects to the other ranks, chooses the transports and divides each
/// host's cores among its ranks. A later call throws if `option` asks for a back end that the job does not use.
Job& JoinJob(CNTK::DistributedBackend option = CNTK::DistributedBackend::Auto);

/// Disconnects from the other ranks, and finalizes MPI if Lockstep initialized it. It does nothing if this worker has
/// not joined a job, or runs alone without MPI.
void LeaveJob();

/// Makes JoinJob return `job` on the calling thread, which is how a thread becomes a serial worker. Null restores the
/// process's job.
void AdoptJob(Job* job);
bool HasAdoptedJob();

/// Creates a job whose workers are all threads of this process.
std::unique_ptr<Job> NewSerialJob(const std::shared_ptr<Link>& link);

/// Tells the launcher that the job has been joined, and logs the line that says which back end was chosen.
void AnnounceBackend(const std::string& description);
} // namespace lockstep
