// A link over Gloo's TCP connections.
#pragma once

#include "Base/Launch.h"
#include "Collectives/Link.h"

#include <memory>

namespace gloo
{
class Context;
}

namespace lockstep
{
/// Throws if Lockstep was built without Gloo.
void RequireGloo();

/// Takes over a Gloo context that is already connected to all peers, through `sockets`.
std::shared_ptr<Link> NewGlooLink(std::unique_ptr<gloo::Context> connected, std::span<const int> sockets);

/// Finds the other workers through the store at MASTER_ADDR:MASTER_PORT, connects to all of them, and returns the link.
/// By then the store that rank 0 served has stopped listening.
std::shared_ptr<Link> ConnectOverGloo(const Launch& launch, const WaitContext& wait);
} // namespace lockstep
