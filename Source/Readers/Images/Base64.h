// Bytes as text.
#pragma once

#include <string>
#include <string_view>

namespace lockstep
{
/// Takes the alphabet for URLs too, and needs no padding. An error gives only the cause.
std::string FromBase64(std::string_view text);
} // namespace lockstep
