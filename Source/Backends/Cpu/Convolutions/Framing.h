// A convolution as a product whose left operand is read in place: each row is a window of a padded image.
#pragma once

#include "IR/Primitives.h"

namespace lockstep::cpu
{
/// The border of zeros around an image, with which every window lies inside.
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

    /// The floats for a step along an axis, and from the frame's corner to the image's.
    ptrdiff_t Stride(size_t axis) const { return m_strides[axis]; }
    ptrdiff_t Corner() const { return m_lines.front(); }

    /// The scratch that `count` images need. Its borders must be zero, and stay so.
    size_t ScratchFor(size_t count) const { return m_floats == ImageFloats() ? 0 : count * m_floats; }

    /// The images with their frames, in place if there are none.
    const float* Around(const float* images, size_t count, float* scratch) const;

private:
    std::vector<ptrdiff_t> m_strides;
    std::vector<ptrdiff_t> m_lines;
    size_t m_lineFloats;
    size_t m_floats;
};

/// The pixels of a result that use the same taps. All places are in floats, and cover several images.
struct Phase
{
    std::vector<ptrdiff_t> windows; ///< Where each pixel's window is in the framed source.
    std::vector<ptrdiff_t> targets; ///< Where it goes in the result.
    std::vector<size_t> taps;
    std::vector<ptrdiff_t> runs; ///< Where the taps are in a window. Neighbours are joined.
    size_t runLength = 0;
};

struct Framing
{
    Frame frame;
    size_t images = 1; ///< As many as it takes to give a product enough rows.
    std::vector<Phase> phases;
};

/// The windows of the image, in one phase.
Framing FramingOfImage(const ir::Convolution& convolution);

/// The windows of the output that each pixel of the image was part of, in a phase for each remainder of the stride.
Framing FramingOfOutput(const ir::Convolution& convolution);
} // namespace lockstep::cpu
