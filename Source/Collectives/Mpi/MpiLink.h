// A link over MPI. Every call is non-blocking and polled, so that it can time out.
#pragma once

#include "Collectives/Link.h"

#include <memory>

namespace lockstep
{
/// Over a copy of MPI_COMM_WORLD, which keeps our messages apart from the program's.
std::shared_ptr<Link> NewMpiLink(const WaitContext& wait);
} // namespace lockstep
