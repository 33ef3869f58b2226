// What the launcher needs to know of the host that it runs on.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep::tools
{
/// Nothing if it is unset or empty.
std::optional<std::string> FromEnvironment(const std::string& variable);

std::string OwnHostName();
bool IsThisHost(const std::string& name);

/// Those that this process may use. The threads of a core, and the cores of a socket, are next to each other.
std::vector<size_t> UsableCores();

/// An equal share for each worker of this host. Empty if they outnumber the cores, and so share them all.
std::vector<size_t> ShareOfCores(const std::vector<size_t>& cores, size_t localRank, size_t localWorkers);

size_t FreePort();
} // namespace lockstep::tools
