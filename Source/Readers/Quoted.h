// A file's text in a message.
#pragma once

#include <string>
#include <string_view>

namespace lockstep
{
/// Short, and safe to print whatever the file holds.
std::string Quoted(std::string_view text, size_t longest = 40);
} // namespace lockstep
