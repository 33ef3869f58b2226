// The job that this process is a worker of.
#pragma once

#include "Collectives/Collectives.h"

#include <memory>

namespace lockstep
{
struct Job
{
    std::shared_ptr<Collectives> collectives;
    std::vector<std::string> hosts; ///< By rank.
    size_t localRank = 0;
};

/// The first call waits for the other ranks, picks the transport and divides the host's cores.
const Job& JoinJob();

/// Does nothing in a job without MPI, or before joining.
void LeaveJob();
} // namespace lockstep
