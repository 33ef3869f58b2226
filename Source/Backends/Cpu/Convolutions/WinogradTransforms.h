// The transforms of Winograd's F(4x4, 3x3), on a vector of channels at a time.
#pragma once

#include "Base/Arithmetic.h"

namespace lockstep::cpu
{
constexpr size_t WinogradStep = 4;
constexpr size_t WinogradPlanes = 36;

/// A grid of tiles, WinogradStep pixels apart, over channels-last images. Tiles are numbered consecutively through all
/// images.
struct TileGrid
{
    size_t height = 1;
    size_t width = 1;
    size_t channels = 1; ///< Must be at least the number of lanes in a vector.
    size_t tilesDown = 1;
    size_t tilesAcross = 1;
    ptrdiff_t top = 0; ///< Where the first tile begins. Pixels outside an image read as zero and are not written.
    ptrdiff_t left = 0;
};

/// Transformed tiles: one plane, a matrix of tiles x channels, for each of the 6 x 6 points.
struct Planes
{
    float* origin = nullptr;
    size_t planeStride = 0;
    size_t tileStride = 0;

    float* operator[](size_t plane) const { return origin + plane * planeStride; }
};

struct WinogradTransforms
{
    using Expand = void (*)(const TileGrid& grid, Range tiles, const float* images, const Planes& planes);
    using Collapse = void (*)(const TileGrid& grid, Range tiles, const Planes& planes, float* images);

    Expand fromImage;  ///< Transforms 6 x 6 tiles of the image.
    Expand fromKernel; ///< Transforms the 3 x 3 kernel.
    Collapse toOutput; ///< Transforms products back to 4 x 4 tiles of the output.

    /// The transposes of toOutput and fromKernel, which the kernel's gradient needs.
    Expand fromOutput;
    Collapse toKernel;
};

const WinogradTransforms& FastestWinogradTransforms();
} // namespace lockstep::cpu
