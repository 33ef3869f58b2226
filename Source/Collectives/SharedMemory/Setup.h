// Moving the workers of one host from their back end's messages to shared memory.
#pragma once

#include "Collectives/LinkCollectives.h"

namespace lockstep
{
/// Null on every rank of `group` if any of them cannot map the memory. `link` tells of workers that have died.
std::shared_ptr<SharedMemoryCollectives> TrySharedMemory(LinkCollectives& group, const std::shared_ptr<Link>& link,
                                                         const WaitContext& wait);

/// Has the ranks of each host add up their terms before `network` sends them, unless some host's cannot.
bool TryHierarchicalReduce(LinkCollectives& network, const std::shared_ptr<Link>& link,
                           const HostTopology::Hosts& hosts, const WaitContext& wait);
} // namespace lockstep
