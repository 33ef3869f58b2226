// Resizes images with the conventions of OpenCV's resize, in order to get CNTK's numbers. An image is not smoothed
// before it shrinks, and images of bytes use fixed-point weights of 11 bits.
#pragma once

#include "Readers/Images/Bitmap.h"

namespace lockstep
{
enum class Interpolation
{
    Linear,
    Nearest,
    Cubic,
    Lanczos,
};

/// Resizes the image to the size `whole` and returns the region `kept` of the result. The rest is never computed.
template <typename Level>
Bitmap<Level> Resized(const Bitmap<Level>& source, Extent whole, const Region& kept, Interpolation interpolation);
} // namespace lockstep
