// Highway includes this file once for each instruction set.
#include "Backends/Cpu/Convolutions/WinogradTransforms.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/Convolutions/WinogradTransforms.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using V = hn::Vec<Tag>;
constexpr size_t Lanes = hn::MaxLanes(Tag());

template <size_t Size>
using Line = std::array<V, Size>;

// The interpolation points are 0, P, -P, Q, -Q and infinity. These values have several times less rounding error than
// the usual 1 and 2 (Vincent et al., "On improving the numerical stability of Winograd convolutions", 2017).
constexpr float P = 0.625F;
constexpr float Q = 1.5F;
constexpr float PP = P * P;
constexpr float QQ = Q * Q;

// For each point, the reciprocal of the product of its distances to the other points.
constexpr float AtZero = 1 / (PP * QQ);
constexpr float AtP = 1 / (2 * PP * (PP - QQ));
constexpr float AtQ = 1 / (2 * QQ * (QQ - PP));

HWY_INLINE V Scaled(float factor, V x)
{
    return hn::Set(Tag(), factor) * x;
}

// base + factor * x
HWY_INLINE V Plus(V base, float factor, V x)
{
    return hn::MulAdd(hn::Set(Tag(), factor), x, base);
}

HWY_INLINE V Minus(V base, float factor, V x)
{
    return hn::NegMulAdd(hn::Set(Tag(), factor), x, base);
}

// The one-dimensional transforms. A line of 6 is from the image, a line of 4 from the output, and a line of 3 from the
// kernel.
HWY_INLINE Line<6> Expanded(const Line<6>& x)
{
    const V evenP = Minus(x[4], QQ, x[2]);
    const V oddP = Minus(x[3], QQ, x[1]);
    const V evenQ = Minus(x[4], PP, x[2]);
    const V oddQ = Minus(x[3], PP, x[1]);
    return {Plus(Minus(x[4], PP + QQ, x[2]), PP * QQ, x[0]),
            Plus(evenP, P, oddP),
            Minus(evenP, P, oddP),
            Plus(evenQ, Q, oddQ),
            Minus(evenQ, Q, oddQ),
            Plus(Minus(x[5], PP + QQ, x[3]), PP * QQ, x[1])};
}

HWY_INLINE Line<6> Expanded(const Line<4>& x)
{
    const V evenP = Plus(x[0], PP, x[2]);
    const V oddP = Plus(x[1], PP, x[3]);
    const V evenQ = Plus(x[0], QQ, x[2]);
    const V oddQ = Plus(x[1], QQ, x[3]);
    return {x[0], Plus(evenP, P, oddP), Minus(evenP, P, oddP), Plus(evenQ, Q, oddQ), Minus(evenQ, Q, oddQ), x[3]};
}

HWY_INLINE Line<6> Expanded(const Line<3>& x)
{
    const V evenP = Plus(x[0], PP, x[2]);
    const V evenQ = Plus(x[0], QQ, x[2]);
    return {Scaled(AtZero, x[0]),
            Scaled(AtP, Plus(evenP, P, x[1])),
            Scaled(AtP, Minus(evenP, P, x[1])),
            Scaled(AtQ, Plus(evenQ, Q, x[1])),
            Scaled(AtQ, Minus(evenQ, Q, x[1])),
            x[2]};
}

template <size_t Size>
HWY_INLINE Line<Size> Collapsed(const Line<6>& x)
{
    const V sumP = x[1] + x[2];
    const V differenceP = x[1] - x[2];
    const V sumQ = x[3] + x[4];
    const V differenceQ = x[3] - x[4];
    if constexpr (Size == 4)
        return {x[0] + sumP + sumQ, Plus(Scaled(P, differenceP), Q, differenceQ), Plus(Scaled(PP, sumP), QQ, sumQ),
                Plus(Plus(x[5], PP * P, differenceP), QQ * Q, differenceQ)};
    else
        return {Plus(Plus(Scaled(AtZero, x[0]), AtP, sumP), AtQ, sumQ),
                Plus(Scaled(AtP * P, differenceP), AtQ * Q, differenceQ),
                Plus(Plus(x[5], AtP * PP, sumP), AtQ * QQ, sumQ)};
}

// The pixels of a tile, of which some may lie outside its image.
struct TilePixels
{
    ptrdiff_t corner;
    ptrdiff_t down;
    ptrdiff_t across;
    unsigned rows; // A bit mask of the rows that are inside the image, and likewise for the columns.
    unsigned columns;

    HWY_INLINE ptrdiff_t At(size_t row, size_t column) const
    {
        return corner + static_cast<ptrdiff_t>(row) * down + static_cast<ptrdiff_t>(column) * across;
    }
};

HWY_INLINE unsigned Inside(ptrdiff_t first, size_t extent)
{
    const auto below = [](ptrdiff_t count) { return (1U << std::clamp<ptrdiff_t>(count, 0, 6)) - 1; };
    return below(static_cast<ptrdiff_t>(extent) - first) & ~below(-first);
}

// Calls `visit(pixels, offset in a plane)` for each vector of channels in each tile. The last vector may overlap the
// one before it.
HWY_INLINE void ForEachVector(const TileGrid& grid, Range tiles, size_t tileStride, const auto& visit)
{
    const auto across = static_cast<ptrdiff_t>(grid.channels);
    const auto down = static_cast<ptrdiff_t>(grid.width) * across;
    size_t x = tiles.begin % grid.tilesAcross;
    size_t y = tiles.begin / grid.tilesAcross % grid.tilesDown;
    size_t image = tiles.begin / grid.tilesAcross / grid.tilesDown;
    for (size_t tile = 0; tile < tiles.Size(); ++tile)
    {
        const ptrdiff_t top = grid.top + static_cast<ptrdiff_t>(y * WinogradStep);
        const ptrdiff_t left = grid.left + static_cast<ptrdiff_t>(x * WinogradStep);
        const ptrdiff_t corner = (static_cast<ptrdiff_t>(image * grid.height) + top) * down + left * across;
        const unsigned rows = Inside(top, grid.height);
        const unsigned columns = Inside(left, grid.width);
        for (size_t next = 0; next < grid.channels; next += Lanes)
        {
            const size_t channel = std::min(next, grid.channels - Lanes);
            visit(TilePixels{corner + static_cast<ptrdiff_t>(channel), down, across, rows, columns},
                  tile * tileStride + channel);
        }
        if (++x != grid.tilesAcross)
            continue;
        x = 0;
        y = y + 1 == grid.tilesDown ? 0 : y + 1;
        image += y == 0 ? 1 : 0;
    }
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): the loops fill the arrays.
template <size_t Size>
void Expand(const TileGrid& grid, Range tiles, const float* images, const Planes& planes)
{
    const size_t planeStride = planes.planeStride;
    ForEachVector(grid, tiles, planes.tileStride, [&](const TilePixels& pixels, size_t place) HWY_ATTR {
        std::array<Line<6>, Size> rows;
#pragma GCC unroll 6
        for (size_t row = 0; row < Size; ++row)
        {
            const unsigned inside = (pixels.rows >> row & 1) != 0 ? pixels.columns : 0;
            Line<Size> line;
#pragma GCC unroll 6
            for (size_t column = 0; column < Size; ++column)
                line[column] = HWY_LIKELY(inside >> column & 1) ? hn::LoadU(Tag(), images + pixels.At(row, column))
                                                                : hn::Zero(Tag());
            rows[row] = Expanded(line);
        }
        float* plane = planes.origin + place;
#pragma GCC unroll 6
        for (size_t column = 0; column < 6; ++column)
        {
            Line<Size> line;
#pragma GCC unroll 6
            for (size_t row = 0; row < Size; ++row)
                line[row] = rows[row][column];
            const Line<6> points = Expanded(line);
#pragma GCC unroll 6
            for (size_t i = 0; i < 6; ++i)
                hn::StoreU(points[i], Tag(), plane + (6 * column + i) * planeStride);
        }
    });
}

template <size_t Size>
void Collapse(const TileGrid& grid, Range tiles, const Planes& planes, float* images)
{
    const size_t planeStride = planes.planeStride;
    ForEachVector(grid, tiles, planes.tileStride, [&](const TilePixels& pixels, size_t place) HWY_ATTR {
        std::array<Line<Size>, 6> columns;
        const float* plane = planes.origin + place;
#pragma GCC unroll 6
        for (size_t column = 0; column < 6; ++column)
        {
            Line<6> points;
#pragma GCC unroll 6
            for (size_t i = 0; i < 6; ++i)
                points[i] = hn::LoadU(Tag(), plane + (6 * column + i) * planeStride);
            columns[column] = Collapsed<Size>(points);
        }
#pragma GCC unroll 4
        for (size_t row = 0; row < Size; ++row)
        {
            const unsigned inside = (pixels.rows >> row & 1) != 0 ? pixels.columns : 0;
            Line<6> points;
#pragma GCC unroll 6
            for (size_t column = 0; column < 6; ++column)
                points[column] = columns[column][row];
            const Line<Size> line = Collapsed<Size>(points);
#pragma GCC unroll 4
            for (size_t column = 0; column < Size; ++column)
                if (HWY_LIKELY(inside >> column & 1))
                    hn::StoreU(line[column], Tag(), images + pixels.At(row, column));
        }
    });
}
// NOLINTEND(cppcoreguidelines-pro-type-member-init)

constexpr WinogradTransforms AllTransforms{Expand<6>, Expand<3>, Collapse<4>, Expand<4>, Collapse<3>};

const WinogradTransforms* Transforms()
{
    return &AllTransforms;
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
HWY_EXPORT(Transforms);

const WinogradTransforms& FastestWinogradTransforms()
{
    return *HWY_DYNAMIC_DISPATCH(Transforms)();
}
} // namespace lockstep::cpu
#endif
