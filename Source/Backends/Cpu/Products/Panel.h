// The innermost loops of float products and convolutions: many rows times a matrix that is a few vectors wide.
#pragma once

#include "Base/Arithmetic.h"

#include <array>
#include <cstddef>
#include <span>

namespace lockstep::cpu
{
/// Where the rows of a matrix start: at `offsets` if there are any, and else a `stride` apart.
template <typename T>
struct Rows
{
    T* origin = nullptr;
    size_t stride = 0;
    const ptrdiff_t* offsets = nullptr;

    T* operator[](size_t row) const { return offsets ? origin + offsets[row] : origin + row * stride; }
};

/// At least `floats`, but an odd number of cache lines: rows a power of two apart compete for a few sets of the cache.
constexpr size_t SpreadStride(size_t floats)
{
    constexpr size_t line = 16;
    return RoundUp(floats, line) | line;
}

/// Memory that is needed next, which is fetched bit by bit behind the arithmetic.
struct Ahead
{
    const float* first = nullptr;
    size_t stride = 0;
    size_t rows = 0;
    size_t columns = 0;
};

/// C = A * B. The sum for an element of C runs in the same order whatever other rows and columns there are.
struct Panel
{
    static constexpr ptrdiff_t OnlyRun = 0;

    size_t rows = 0;
    size_t columns = 0;

    /// A row of A is some runs, such as the lines of a window, of `depth` elements that are a `step` apart.
    Rows<const float> a;
    size_t depth = 0;
    size_t step = 1;
    std::span<const ptrdiff_t> runs{&OnlyRun, 1};

    /// Its rows are read in whole vectors.
    const float* b = nullptr;
    size_t strideB = 0;

    Rows<float> c;
    bool accumulates = false;

    /// If given, B is copied here as the first rows go by, and the others read the copy.
    float* packed = nullptr;
    std::array<Ahead, 2> ahead{};
};

struct PanelLoops
{
    size_t lanes;
    size_t widest;   ///< The most columns of a panel.
    size_t tileRows; ///< Rows are computed this many at a time.

    void (*multiply)(const Panel& panel);
    void (*transpose)(const float* source, size_t sourceStride, size_t rows, size_t columns, float* result,
                      size_t resultStride);

    /// Without vectors, the libraries are faster.
    bool AreVectorized() const { return lanes > 1; }

    /// The width of the next panel when this many columns are left. It leaves no narrow one, which would be slow.
    size_t WidthFor(size_t columns) const
    {
        if (columns <= widest)
            return columns;
        return columns <= widest + lanes && widest > 2 * lanes ? widest - lanes : widest;
    }
};

const PanelLoops& FastestPanelLoops();

/// Calls `visit(columns)` for each panel.
void ForEachPanel(const PanelLoops& loops, Range columns, const auto& visit)
{
    for (Range panel{columns.begin, columns.begin}; panel.end != columns.end;)
    {
        panel = {panel.end, panel.end + loops.WidthFor(columns.end - panel.end)};
        visit(panel);
    }
}

/// Calls `visit(range)` for nearly equal blocks of at most `largest`, which must be a multiple of `unit`.
void ForEachBlock(size_t count, size_t largest, size_t unit, const auto& visit)
{
    const size_t size = count <= largest ? count : RoundUp(CeilDivide(count, CeilDivide(count, largest)), unit);
    for (size_t begin = 0; begin < count; begin += size)
        visit(Range{begin, std::min(count, begin + size)});
}
} // namespace lockstep::cpu
