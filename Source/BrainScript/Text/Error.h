// Errors and warnings that show a location in a config, in the style of a compiler.
#pragma once

#include "BrainScript/Text/Position.h"

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

namespace lockstep::brainscript
{
/// A link in the chain that led to an error, such as "in the call of Dense" or "included here".
struct Note
{
    Position position;
    std::string text;
};

/// Formats "file:line:column: kind: message" and the source line with a caret, followed by the same for each note,
/// innermost first. The result does not end with a newline.
std::string Diagnostic(std::string_view kind, const Position& position, std::string_view message,
                       const std::vector<Note>& chain = {});

/// An error in a config. what() returns the whole text from Diagnostic.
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
