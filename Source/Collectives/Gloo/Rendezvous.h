// The rendezvous that connects a job's processes over Gloo, for launchers that do not provide MPI.
#pragma once

#include "Base/Launch.h"
#include "Collectives/Link.h"

#include <memory>

namespace lockstep
{
/// Finds the other workers through the store at MASTER_ADDR:MASTER_PORT, connects to all of them, and returns the link.
/// By then the store that rank 0 served has stopped listening.
std::shared_ptr<Link> ConnectOverGloo(const Launch& launch, const WaitContext& wait);
} // namespace lockstep
