// A link over MPI. Every call is non-blocking and polled, so that it can time out.
#pragma once

#include "Collectives/Link.h"

#include <memory>

namespace lockstep
{
/// Creates a link over a duplicate of MPI_COMM_WORLD, which keeps Lockstep's messages apart from the program's. All
/// ranks must call this together.
std::shared_ptr<Link> NewMpiLink(const WaitContext& wait);
} // namespace lockstep
