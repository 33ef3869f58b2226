// A link to workers at other sites. A worker talks only to its site's gateway, a process of `lockstep run` that holds
// the secrets and the gRPC connection. So no training program loads gRPC.
#pragma once

#include "Base/Launch.h"
#include "Collectives/Link.h"

#include <memory>

namespace lockstep
{
/// Throws, and says how to start such a job, unless this process is a worker of `lockstep run comm=grpc`.
void RequireGateway();

std::shared_ptr<Link> ConnectOverGrpc(const Launch& launch);
} // namespace lockstep
