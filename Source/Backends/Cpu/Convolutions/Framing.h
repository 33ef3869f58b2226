// Expresses a convolution as a matrix product whose left operand is read in place: each of its rows is a window of a
// padded image.
#pragma once

#include "IR/Primitives.h"

namespace lockstep::cpu
{
/// A frame is the border of zeros around an image that makes every window lie inside it.
class Frame
{
public:
    struct Axis
    {
        size_t extent = 1;
        size_t before = 0;
        size_t after = 0;
    };

    Frame(const std::vector<Axis>& axes, size_t channels);

    size_t ImageFloats() const { return m_lines.size() * m_lineFloats; }
    size_t Floats() const { return m_floats; }

    /// Stride is the distance between neighbours along an axis, and Corner the offset of the image within its frame.
    /// Both are in floats.
    ptrdiff_t Stride(size_t axis) const { return m_strides[axis]; }
    ptrdiff_t Corner() const { return m_lines.front(); }

    /// The floats of scratch memory that Around needs for `count` images. The caller must zero that memory once.
    size_t ScratchFor(size_t count) const { return m_floats == ImageFloats() ? 0 : count * m_floats; }

    /// Returns the images with their frames. If no padding is needed, they are returned in place.
    const float* Around(const float* images, size_t count, float* scratch) const;

private:
    std::vector<ptrdiff_t> m_strides;
    std::vector<ptrdiff_t> m_lines;
    size_t m_lineFloats;
    size_t m_floats;
};

/// A phase is a set of result pixels that all use the same taps. Offsets are in floats, and cover Framing::images
/// images.
struct Phase
{
    std::vector<ptrdiff_t> windows; ///< Where each pixel's window is in the framed source.
    std::vector<ptrdiff_t> targets; ///< Where each pixel goes in the result.
    std::vector<size_t> taps;
    std::vector<ptrdiff_t> runs; ///< The offset of each run within a window. Adjacent taps are joined into one run.
    size_t runLength = 0;
};

struct Framing
{
    Frame frame;
    size_t images = 1; ///< How many images are processed together, so that a product has enough rows.
    std::vector<Phase> phases;
};

/// For the forward pass and the kernel's gradient: the windows of the image, in a single phase.
Framing FramingOfImage(const ir::Convolution& convolution);

/// For the image's gradient: for each pixel of the image, the window of outputs that it contributed to. There is one
/// phase for each remainder of the pixel's position modulo the stride.
Framing FramingOfOutput(const ir::Convolution& convolution);
} // namespace lockstep::cpu
