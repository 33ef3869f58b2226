// Throwing the standard exceptions that CNTK programs catch, with messages in the syntax of fmt::format.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

namespace lockstep
{
/// Throws std::invalid_argument. Use it when the caller passed a wrong value.
template <typename... Arguments>
[[noreturn]] void ThrowInvalidArgument(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw std::invalid_argument(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Throws std::runtime_error. Use it when a file, another rank or the machine failed.
template <typename... Arguments>
[[noreturn]] void ThrowRuntimeError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Throws std::logic_error. Use it when the call is not allowed in the current state.
template <typename... Arguments>
[[noreturn]] void ThrowLogicError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw std::logic_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Throws std::logic_error with the message "<what> is not supported yet".
[[noreturn]] void ThrowNotSupportedYet(std::string_view what);
} // namespace lockstep
