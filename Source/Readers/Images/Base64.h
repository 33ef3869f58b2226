// Decodes base 64.
#pragma once

#include <string>
#include <string_view>

namespace lockstep
{
/// Accepts both the standard and the URL-safe alphabet, with or without padding. An error message gives only the cause,
/// so the caller must add the location.
std::string FromBase64(std::string_view text);
} // namespace lockstep
