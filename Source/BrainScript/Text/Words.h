// Names as people type them, and as the public API wants them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::brainscript
{
/// The choice that `typed` is most likely a slip for, if any is near. Case is ignored.
std::optional<std::string> Nearest(std::string_view typed, const std::vector<std::string>& choices);

/// ": did you mean 'choice'?", or nothing.
std::string DidYouMean(std::string_view typed, const std::vector<std::string>& choices);

std::string Lowercase(std::string_view text);
std::wstring Wide(std::string_view utf8);
std::string Narrow(std::wstring_view text);
} // namespace lockstep::brainscript
