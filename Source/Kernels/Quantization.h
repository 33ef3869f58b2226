// Rounding the columns of a matrix to a few bits an element, as CNTK does, written once for every back end.
// GPU kernels are compiled from this very text, without standard headers.
#pragma once

#ifndef LOCKSTEP_WITHOUT_HEADERS
#include <cmath>
#include <cstddef>
#include <cstdint>
#endif

namespace lockstep
{
#ifndef LOCKSTEP_WITHOUT_HEADERS
using std::sqrt;
#endif

/// The columns are dealt into stripes, of which the first ones may have one more. A packed stripe has room for the
/// bounds of `capacity` columns, and then for their codes.
struct PackedLayout
{
    size_t rows;
    size_t columns;
    size_t stripes;
    size_t capacity;
    size_t stride; ///< Bytes from a stripe to the next, or from a term of a sum to the next.
    size_t bits;
    size_t splitsAtZero; ///< Whether one bit is the sign, or else tells the side of the mean.

    constexpr size_t FirstColumn(size_t stripe) const
    {
        return stripe * (columns / stripes) + (stripe < columns % stripes ? stripe : columns % stripes);
    }

    constexpr size_t StripeOf(size_t column) const
    {
        const size_t narrow = columns / stripes;
        const size_t wideStripes = columns % stripes;
        return column < wideStripes * (narrow + 1) ? column / (narrow + 1) : (column - wideStripes) / narrow;
    }

    constexpr size_t CodeBytes() const { return (rows * bits + 7) / 8; }

    /// A group is the rows that share a byte.
    constexpr size_t GroupRows() const { return bits < 8 ? 8 / bits : 1; }
    constexpr size_t Groups() const { return (rows + GroupRows() - 1) / GroupRows(); }
};

template <typename T>
struct PackedColumn
{
    T* bounds;
    uint8_t* codes;

    PackedColumn(const PackedLayout& layout, void* packed, size_t column)
    {
        const size_t stripe = layout.StripeOf(column);
        const size_t place = column - layout.FirstColumn(stripe);
        uint8_t* start = static_cast<uint8_t*>(packed) + stripe * layout.stride;
        bounds = reinterpret_cast<T*>(start) + 2 * place;
        codes = start + 2 * sizeof(T) * layout.capacity + place * layout.CodeBytes();
    }
};

/// Equal steps between a column's bounds. A code stands for the middle of its step.
template <typename T>
struct QuantizationScale
{
    T lower;
    T upper;
    size_t top;
    T stepsPerUnit = 0;
    T step = 0;

    QuantizationScale(const T* bounds, size_t bits) : lower(bounds[0]), upper(bounds[1]), top((size_t{1} << bits) - 1)
    {
        const auto steps = static_cast<T>(bits == 1 ? 2 : top); // An odd number, so that one is centred on zero.
        if (upper - lower < static_cast<T>(1e-36))
            return;
        stepsPerUnit = steps / (upper - lower);
        step = (upper - lower) / steps;
    }

    size_t CodeOf(T value) const
    {
        if (value <= lower)
            return 0;
        const T steps = (value - lower) * stepsPerUnit;
        return value < upper && steps < static_cast<T>(top) ? static_cast<unsigned>(steps) : top;
    }

    T ValueOf(size_t code) const { return (static_cast<T>(static_cast<unsigned>(code)) + T(0.5)) * step + lower; }
};

/// Finds the bounds for values plus residues. This caller takes every `lanes`-th row from `lane` on, and `total` adds
/// up a number over the lanes.
template <typename T, typename Total>
void FindBounds(const PackedLayout& layout, const T* values, const T* residues, size_t lane, size_t lanes,
                const Total& total, T* bounds)
{
    const auto rows = static_cast<T>(layout.rows);
    const auto sumOf = [&](const auto& term) {
        T sum = 0;
        for (size_t row = lane; row < layout.rows; row += lanes)
            sum += term(values[row] + residues[row]);
        return total(sum);
    };
    if (layout.bits != 1)
    {
        bounds[1] = 4 * sqrt(sumOf([](T x) { return x * x; }) / rows);
        bounds[0] = -bounds[1];
        return;
    }

    T middle = layout.splitsAtZero ? 0 : sumOf([](T x) { return x; }) / rows;
    T lowSum = 0;
    T highSum = 0;
    size_t ownLows = 0;
    for (size_t row = lane; row < layout.rows; row += lanes)
    {
        const T value = values[row] + residues[row];
        const auto isLow = static_cast<T>(value < middle); // As a factor, because a branch is mispredicted.
        lowSum += isLow * value;
        highSum += (1 - isLow) * value;
        ownLows += value < middle;
    }
    lowSum = total(lowSum);
    highSum = total(highSum);
    const T lows = total(static_cast<T>(ownLows));
    const T highs = rows - lows;

    // The two codes stand for the means of their sides, or else for the mean deviation on either side of the mean.
    T radius = 2 * (((lows * middle - lowSum) + (highSum - highs * middle)) / rows);
    if (layout.splitsAtZero)
    {
        const T high = highs > 0 ? highSum / highs : 0;
        middle = T(0.5) * ((lows > 0 ? lowSum / lows : 0) + high);
        radius = 2 * (high - middle);
    }
    bounds[0] = middle - radius;
    bounds[1] = middle + radius;
}

/// Packs values plus residues for some groups of a column that has its bounds, and leaves what is lost in the residues.
template <typename T>
void PackGroups(const PackedLayout layout, const T* values, T* residues, const PackedColumn<T> column, size_t first,
                size_t end)
{
    if (layout.bits == 8 * sizeof(T))
    {
        for (size_t row = first; row < end; ++row)
        {
            reinterpret_cast<T*>(column.codes)[row] = values[row] + residues[row];
            residues[row] = 0;
        }
        return;
    }
    const QuantizationScale<T> scale(column.bounds, layout.bits);
    const T threshold = layout.splitsAtZero ? 0 : T(0.5) * (scale.upper + scale.lower);
    const size_t groupRows = layout.GroupRows();
    const size_t groupBytes = (layout.bits + 7) / 8;
    for (size_t group = first; group < end; ++group)
    {
        size_t codes = 0;
        for (size_t i = 0, row = group * groupRows; i < groupRows && row < layout.rows; ++i, ++row)
        {
            const T value = values[row] + residues[row];
            const size_t code = layout.bits == 1 ? value >= threshold : scale.CodeOf(value);
            residues[row] = value - scale.ValueOf(code);
            codes |= code << (i * layout.bits);
        }
        for (size_t byte = 0; byte < groupBytes; ++byte)
            column.codes[group * groupBytes + byte] = static_cast<uint8_t>(codes >> (8 * byte));
    }
}

/// Which packed matrices make up a sum. They are added in order, except that `first` comes first.
struct PackedTerms
{
    size_t count;
    size_t first;
    size_t hasFirst; ///< Whether the destination already holds that term, unrounded.
};

template <typename T>
void UnpackRows(const PackedLayout layout, const PackedColumn<T> column, bool adds, T* values, size_t first, size_t end)
{
    const auto put = [&](const auto& valueOf) {
        for (size_t row = first; row < end; ++row)
            values[row] = adds ? values[row] + valueOf(row) : valueOf(row);
    };
    const size_t bits = layout.bits;
    if (bits == 8 * sizeof(T))
        return put([&](size_t row) { return reinterpret_cast<const T*>(column.codes)[row]; });
    const QuantizationScale<T> scale(column.bounds, bits);
    put([&](size_t row) {
        const uint8_t* bytes = column.codes + row * bits / 8;
        size_t code = bytes[0];
        for (size_t byte = 1; byte < bits / 8; ++byte)
            code |= size_t{bytes[byte]} << (8 * byte);
        return scale.ValueOf((code >> (row * bits % 8)) & scale.top);
    });
}

/// Calls `visit(column, adds)` for that column of each term, in the order of the sum.
template <typename T, typename Visit>
void ForEachPackedTerm(const PackedLayout& layout, const PackedTerms& terms, void* packed, size_t column,
                       const Visit& visit)
{
    const auto columnOf = [&](size_t term) {
        return PackedColumn<T>(layout, static_cast<uint8_t*>(packed) + term * layout.stride, column);
    };
    if (!terms.hasFirst)
        visit(columnOf(terms.first), false);
    for (size_t term = 0; term < terms.count; ++term)
        if (term != terms.first)
            visit(columnOf(term), true);
}

/// Writes some rows of one column of the sum into `matrix`.
template <typename T>
void SumPackedRows(const PackedLayout& layout, const PackedTerms& terms, void* packed, size_t column, T* matrix,
                   size_t first, size_t end)
{
    ForEachPackedTerm<T>(layout, terms, packed, column, [&](const PackedColumn<T>& term, bool adds) {
        UnpackRows(layout, term, adds, matrix + column * layout.rows, first, end);
    });
}
} // namespace lockstep
