// What the process learns from its surroundings.
#pragma once

#include <optional>
#include <string>

namespace lockstep
{
std::string HostName();

bool IsSet(const char* variable);

/// `fallback` if the variable is unset or empty.
std::string TextSetting(const char* variable, const std::string& fallback);

/// Nothing if the variable is unset or empty. Throws if it is not a finite number of at least 0.
std::optional<double> NumberSetting(const char* variable);
} // namespace lockstep
