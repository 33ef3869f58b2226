// Setting up shared memory among the ranks of a host, in place of the link's messages. Both functions are collective
// calls.
#pragma once

#include "Collectives/LinkCollectives.h"

namespace lockstep
{
/// Returns shared-memory collectives for the ranks of `group`. If any rank cannot map the memory, all of them get null.
/// `link` is used only to detect workers that have died.
std::shared_ptr<SharedMemoryCollectives> TrySharedMemory(LinkCollectives& group, const std::shared_ptr<Link>& link,
                                                         const WaitContext& wait);

/// Makes `network` sum within each host, in shared memory, before it sends data between hosts. Returns false, and
/// changes nothing, if any host cannot use shared memory.
bool TryHierarchicalReduce(LinkCollectives& network, const std::shared_ptr<Link>& link,
                           const HostTopology::Hosts& hosts, const WaitContext& wait);
} // namespace lockstep
