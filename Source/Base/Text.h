// The public API speaks wide strings; files and messages speak UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace lockstep
{
std::string ToUtf8(std::wstring_view text);
std::wstring ToWide(std::string_view utf8);

/// What AsString() gives, for a message.
std::string Describe(const auto& thing)
{
    return ToUtf8(thing.AsString());
}
} // namespace lockstep
