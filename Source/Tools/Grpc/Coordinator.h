// The coordinator's server, which admits the sites and relays their packets.
#pragma once

#include "Tools/Grpc/Credentials.h"

#include <chrono>
#include <optional>

namespace lockstep::tools
{
struct CoordinatorOptions
{
    std::string address;
    size_t workers;
    std::vector<std::string> sites; ///< In the order of their ranks.
    std::filesystem::path invitations;
    std::optional<CredentialFiles> files;      ///< With these, no invitation is written.
    std::chrono::duration<double> timeout;     ///< How long the sites have to join.
    std::chrono::duration<double> hostTimeout; ///< How long a site may be silent.
};

/// Serves until the launcher has said goodbye, and then ends the process.
[[noreturn]] void Coordinate(const CoordinatorOptions& options);
} // namespace lockstep::tools
