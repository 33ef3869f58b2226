// What the launcher needs to know about the host that it runs on.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::tools
{
/// Returns the variable's value, or nullopt if it is unset or empty.
std::optional<std::string> FromEnvironment(const std::string& variable);

std::string OwnHostName();

/// Returns the folder of liblockstep.so, in which the launcher's own modules and scripts are installed too.
std::filesystem::path LibraryFolder();

/// Returns whether `name` is localhost, this host's name, or one of its IPv4 addresses.
bool IsThisHost(const std::string& name);

/// Returns the logical CPUs that this process may use. They are sorted by socket and physical core, so neighbours in
/// the list are close in hardware.
std::vector<size_t> UsableCores();

/// Returns one worker's equal share of `cores`. If there are more workers than cores, the result is empty, and the
/// workers are not pinned.
std::vector<size_t> ShareOfCores(const std::vector<size_t>& cores, size_t localRank, size_t localWorkers);

/// Returns a TCP port that is free on loopback at the moment.
size_t FreePort();
} // namespace lockstep::tools
