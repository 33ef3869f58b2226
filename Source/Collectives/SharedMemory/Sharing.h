// Moving the workers of one host from their back end's messages to shared memory.
#pragma once

#include "Collectives/Collectives.h"
#include "Collectives/Link.h"

namespace lockstep
{
/// Null on every rank if any of them cannot map the memory. `link` tells of workers that have died.
std::shared_ptr<Collectives> TrySharedMemory(Collectives& network, const std::shared_ptr<Link>& link,
                                             const Patience& patience);
} // namespace lockstep
