// A link over Gloo's TCP connections.
#pragma once

#include "Collectives/Link.h"

#include <memory>

namespace gloo
{
class Context;
}

namespace lockstep
{
/// Takes over a Gloo context that is already connected to all peers.
std::shared_ptr<Link> NewGlooLink(std::unique_ptr<gloo::Context> connected);
} // namespace lockstep
