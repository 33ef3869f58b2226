// Encodes an image, as TensorBoard's event files need.
#pragma once

#include "Readers/Images/Bitmap.h"

#include <string>

namespace lockstep
{
/// Returns the bytes of a PNG file. The channels are grey, or blue, green and red with an optional alpha.
std::string EncodePng(const Bitmap<uint8_t>& bitmap);
} // namespace lockstep
