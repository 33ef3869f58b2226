// Quotes text from a data file in an error message.
#pragma once

#include <string>
#include <string_view>

namespace lockstep
{
/// Returns the text in single quotes, cut to `longest` bytes and escaped so that it is safe to print.
std::string Quoted(std::string_view text, size_t longest = 40);
} // namespace lockstep
