// A decoded image.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

namespace lockstep
{
/// Of any image, whether decoded or scaled.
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

/// Row after row, with each pixel's channels side by side: blue, green and red, or only grey.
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

/// As in CNTK, an image stays in bytes, and is rounded when it is scaled, until a mean or a colour transform.
using Image = std::variant<Bitmap<uint8_t>, Bitmap<float>>;
} // namespace lockstep
