// Errors and warnings that point into a config.
#pragma once

#include "BrainScript/Text/Source.h"

#include <fmt/core.h>

#include <stdexcept>

namespace lockstep::brainscript
{
/// A link in the chain that led to an error, such as "in the call of Dense" or "included here".
struct Note
{
    Position position;
    std::string text;
};

/// "file:line:column: kind: message", the source line with a caret, and the same for each note, innermost first.
/// There is no newline at the end.
std::string Diagnostic(std::string_view kind, const Position& position, std::string_view message,
                       const std::vector<Note>& chain = {});

/// what() is the whole Diagnostic.
class Error : public std::runtime_error
{
public:
    Error(const Position& position, std::string_view message, const std::vector<Note>& chain = {})
        : runtime_error(Diagnostic("error", position, message, chain))
    {
    }
};

template <typename... Arguments>
[[noreturn]] void Fail(const Position& position, fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw Error(position, fmt::vformat(format, fmt::make_format_args(arguments...)));
}
} // namespace lockstep::brainscript
