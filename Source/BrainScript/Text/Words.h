// Helpers for names: suggestions for typos, lower case, and conversion between UTF-8 and wide strings.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::brainscript
{
/// Returns the choice that `typed` is most likely a typo of, if any is close enough. Case is ignored.
std::optional<std::string> Nearest(std::string_view typed, const std::vector<std::string>& choices);

/// Returns ": did you mean 'choice'?" to append to a message, or an empty string if no choice is close.
std::string DidYouMean(std::string_view typed, const std::vector<std::string>& choices);

std::string Lowercase(std::string_view text);
std::wstring Wide(std::string_view utf8);
std::string Narrow(std::wstring_view text);

/// Returns the number that `text` spells, if that is all of `text`.
template <typename Number>
std::optional<Number> Parsed(std::string_view text)
{
    Number number{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}
} // namespace lockstep::brainscript
