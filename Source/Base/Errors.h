// Throwing the standard exceptions that CNTK programs catch.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

namespace lockstep
{
/// The caller passed something wrong.
template <typename... Arguments>
[[noreturn]] void ThrowInvalidArgument(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw std::invalid_argument(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// A file, a peer or the machine let us down.
template <typename... Arguments>
[[noreturn]] void ThrowRuntimeError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// The call makes no sense in this state.
template <typename... Arguments>
[[noreturn]] void ThrowLogicError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw std::logic_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

[[noreturn]] void ThrowNotSupportedYet(std::string_view what);
} // namespace lockstep
