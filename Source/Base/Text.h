// Converting between the wide strings of the public API and the UTF-8 of files and messages. Invalid input is dropped.
#pragma once

#include <string>
#include <string_view>

namespace lockstep
{
std::string ToUtf8(std::wstring_view text);
std::wstring ToWide(std::string_view utf8);

/// Returns `thing.AsString()` in UTF-8, for use in a message.
std::string Describe(const auto& thing)
{
    return ToUtf8(thing.AsString());
}
} // namespace lockstep
