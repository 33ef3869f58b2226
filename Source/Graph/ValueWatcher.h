// Lets a later layer see the new values that a program gives its parameters and constants.
#pragma once

#include "Lockstep/Variable.h"

#include <atomic>

namespace lockstep
{
/// Unless it is null, SetValue and RecordValueUpdate call this last, and hold no lock. Only `lockstep commit` sets it.
// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
inline std::atomic<void (*)(const CNTK::Variable&)> ValueWatcher = nullptr;
} // namespace lockstep
