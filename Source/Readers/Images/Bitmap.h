// A decoded image.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

namespace lockstep
{
/// The size limit for any image, whether decoded or scaled.
constexpr size_t MostPixels = 100'000'000;

struct Extent
{
    size_t width = 0;
    size_t height = 0;

    bool operator==(const Extent&) const = default;
};

struct Region
{
    size_t left = 0;
    size_t top = 0;
    Extent size;
};

/// Pixels are stored row by row with interleaved channels: blue, green and red, or only grey. A "level" is the value of
/// one channel of one pixel.
template <typename Level>
struct Bitmap
{
    Extent size;
    size_t channels = 0;
    std::vector<Level> levels;

    Bitmap() = default;
    Bitmap(Extent extent, size_t channelCount)
        : size(extent), channels(channelCount), levels(extent.width * extent.height * channelCount)
    {
    }

    Level* At(size_t x, size_t y) { return levels.data() + (y * size.width + x) * channels; }
    const Level* At(size_t x, size_t y) const { return levels.data() + (y * size.width + x) * channels; }
};

/// As in CNTK, an image consists of bytes until a mean or a colour transform turns it into floats. Scaling before that
/// point therefore rounds its results. An image with 16-bit levels consists of floats from the start.
using Image = std::variant<Bitmap<uint8_t>, Bitmap<float>>;
} // namespace lockstep
