// The fast path for a dense sample whose numbers are written the way programs write them: 12, -0.5 and 1.5e-03. Text
// that it declines goes to the general parser, and only that parser decides what is a fault.
#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep
{
/// Returns whether `text` is exactly `count` such numbers, separated by blanks and all finite as floats. If so, and
/// `values` is not null, the nearest floats are stored there.
///
/// Three bytes before the text and LineReader::ReadPadding bytes after it must be readable. Unless the text is empty,
/// it must begin with a blank. The byte after it must be '|', CR, LF or NUL.
bool ReadPlainNumbers(std::string_view text, size_t count, float* values);
} // namespace lockstep
