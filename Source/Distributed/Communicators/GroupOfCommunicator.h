// Finds the process group behind a public communicator, which may be a subclass that the program wrote.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Lockstep/Workers.h"

namespace lockstep
{
/// A communicator of the library, which has a process group of its own.
class LibraryCommunicator
{
public:
    virtual ~LibraryCommunicator() = default;
    virtual ProcessGroup Group() const = 0;
};

/// Returns a group of one rank for null. For a program's own communicator, every collective is built from its
/// AggregateInPlace, in host memory, and timeouts are up to that communicator.
ProcessGroup ProcessGroupOf(const CNTK::DistributedCommunicatorPtr& communicator);

/// Returns this worker's index among the communicator's workers, which in a subgroup is not its global rank.
size_t RankIn(const CNTK::DistributedCommunicator& communicator);
} // namespace lockstep
