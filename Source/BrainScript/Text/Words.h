// Helpers for names: suggestions for typos, lower case, and conversion between UTF-8 and wide strings.
#pragma once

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
} // namespace lockstep::brainscript
