// A site's gateway, which carries the packets of the site's workers over one connection to the coordinator.
#pragma once

#include "Tools/Grpc/Credentials.h"

#include <chrono>
#include <optional>

namespace lockstep::tools
{
struct GatewayOptions
{
    std::string address;
    size_t workers;
    std::filesystem::path invitation;
    std::optional<CredentialFiles> files;      ///< These take the place of the invitation.
    std::chrono::duration<double> hostTimeout; ///< How long the coordinator may be out of reach.
};

/// Serves until the launcher has said goodbye or the coordinator is lost, and then ends the process.
[[noreturn]] void RunGateway(const GatewayOptions& options);
} // namespace lockstep::tools
