// The transforms of Winograd's F(4x4, 3x3), on a vector of channels at a time.
#pragma once

#include "Base/Arithmetic.h"

namespace lockstep::cpu
{
constexpr size_t WinogradStep = 4;
constexpr size_t WinogradPlanes = 36;

/// Channels-last images under tiles that are a step apart. The tiles of all images are numbered through.
struct TileGrid
{
    size_t height = 1;
    size_t width = 1;
    size_t channels = 1; ///< At least a vector's worth.
    size_t tilesDown = 1;
    size_t tilesAcross = 1;
    ptrdiff_t top = 0; ///< Of the first tile. What lies outside an image reads as zero, and is not written.
    ptrdiff_t left = 0;
};

/// A matrix of tiles x channels for each of the 6 x 6 points.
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

    Expand fromImage;  ///< 6 x 6
    Expand fromKernel; ///< 3 x 3
    Collapse toOutput; ///< 4 x 4

    /// The transposes of the last two, for the kernel's gradient.
    Expand fromOutput;
    Collapse toKernel;
};

const WinogradTransforms& FastestWinogradTransforms();
} // namespace lockstep::cpu
