// Settings from environment variables.
#pragma once

#include <optional>

namespace lockstep
{
bool IsSet(const char* variable);

/// Nothing if the variable is unset or empty. Throws if it is not a finite number of at least 0.
std::optional<double> NumberSetting(const char* variable);
} // namespace lockstep
