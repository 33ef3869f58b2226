// Reading the host name and environment variables. A variable that is empty counts as unset.
#pragma once

#include <optional>
#include <string>

namespace lockstep
{
std::string HostName();

bool IsSet(const char* variable);

/// Returns the variable's value, or `fallback` if it is unset.
std::string TextSetting(const char* variable, const std::string& fallback);

/// Returns the variable's value, or nullopt if it is unset. Throws unless the value is a finite number of at least 0.
std::optional<double> NumberSetting(const char* variable);
} // namespace lockstep
