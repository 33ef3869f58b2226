// Splits one line of a CTF file, such as "12 |name 1 2 3 |other 4:1", into its sequence id and its fields.
#pragma once

#include "Base/Errors.h"
#include "Readers/Quoted.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace lockstep
{
/// A fault in a line. The message has no location; the code that catches it adds the file and the line number.
struct LineFault : std::runtime_error
{
    using std::runtime_error::runtime_error;
};

template <typename... Arguments>
[[noreturn]] void ThrowLineFault(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    throw LineFault(fmt::format(format, std::forward<Arguments>(arguments)...));
}

struct CtfField
{
    std::string_view name;
    std::string_view values;
};

struct CtfLine
{
    std::string_view text;
    std::optional<uint64_t> id;
    std::vector<CtfField> fields; ///< Comments (|#) are not included.

    /// Sets the members from `line`. If this throws a LineFault, `id` is still set, provided that the line has one.
    void Split(std::string_view line);

    /// False for a line with nothing but blanks and comments.
    bool HasData() const { return id || !fields.empty(); }
};

/// Removes the next word from `text` and returns it. The result is empty if no word is left.
std::string_view TakeWord(std::string_view& text);

/// Parses `word` as a whole number without a sign, and returns false if it is anything else.
bool ParseWhole(std::string_view word, uint64_t& number);
} // namespace lockstep
