// The fast path for a dense sample whose numbers are written as programs write them: 12, -0.5 and 1.5e-03.
// Whatever it declines goes to the general parser, which alone decides what is a fault.
#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep
{
/// Whether `text` is exactly `count` such numbers between blanks, all finite as floats. If so and `values` is not
/// null, it gets the nearest floats.
/// Three bytes before the text and LineReader::Slack after it must be readable. A text that is not empty begins with a
/// blank, and the byte after it is a bar, CR, LF or NUL.
bool ReadPlainNumbers(std::string_view text, size_t count, float* values);
} // namespace lockstep
