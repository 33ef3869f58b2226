// How processes that no MPI launcher has introduced get connected.
#pragma once

#include "Base/Launch.h"
#include "Collectives/Link.h"

#include <memory>

namespace lockstep
{
/// Meets the other workers at MASTER_ADDR:MASTER_PORT. Once this returns, nothing listens any more.
std::shared_ptr<Link> ConnectOverGloo(const Launch& launch, const WaitContext& wait);
} // namespace lockstep
