// One line of a CTF file: 12 |name 1 2 3 |other 4:1
#pragma once

#include "Base/Errors.h"
#include "Readers/Quoted.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace lockstep
{
/// It does not yet say where it is.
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
    std::vector<CtfField> fields; ///< Without the comments.

    /// If it throws a LineFault, `id` is still set where the line has one.
    void Split(std::string_view line);

    /// False for a line with nothing but blanks and comments.
    bool HasData() const { return id || !fields.empty(); }
};

/// Removes the next word from `text`. It is empty if there is none.
std::string_view TakeWord(std::string_view& text);

bool ParseWhole(std::string_view word, uint64_t& number);
} // namespace lockstep
