// Resampling with the conventions of OpenCV's resize, which gives CNTK's numbers: no smoothing before an image
// shrinks, and weights of 11 bits for bytes.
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

/// The part `kept` of the image at the size `whole`. The rest is never computed.
template <typename Level>
Bitmap<Level> Resized(const Bitmap<Level>& source, Extent whole, const Region& kept, Interpolation interpolation);
} // namespace lockstep
