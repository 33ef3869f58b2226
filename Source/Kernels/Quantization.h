// Gradient quantization as in CNTK's 1-bit SGD: each column of a matrix is rounded to a few bits per element. All back
// ends share this code. GPU kernels are compiled from the text of this file, without any standard header.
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

/// The layout of a quantized ("packed") matrix. Its columns are divided into stripes of nearly equal width, with the
/// wider stripes first. A packed stripe has room for the bounds of `capacity` columns, followed by their codes.
struct PackedLayout
{
    size_t rows;
    size_t columns;
    size_t stripes;
    size_t capacity;
    size_t stride; ///< The bytes from one stripe to the next, or from one term of a sum to the next.
    size_t bits;
    size_t splitsAtZero; ///< With one bit, whether the threshold is zero rather than the column's mean.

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

    /// A group is a set of rows whose codes share one byte. With 8 bits or more, each row is a group.
    constexpr size_t GroupRows() const { return bits < 8 ? 8 / bits : 1; }
    constexpr size_t Groups() const { return (rows + GroupRows() - 1) / GroupRows(); }
};

/// Where one column's bounds and codes are in a packed matrix.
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

/// Divides the range between a column's bounds into equal steps. A code stands for the middle of its step.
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
        const auto steps = static_cast<T>(bits == 1 ? 2 : top); // Odd, so that one step is centred on zero.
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

/// Computes a column's bounds from values + residuals. `lanes` threads may share the work: each takes every `lanes`-th
/// row, starting at `lane`, and `total` sums a number over all of them.
template <typename T, typename Total>
void FindBounds(const PackedLayout& layout, const T* values, const T* residuals, size_t lane, size_t lanes,
                const Total& total, T* bounds)
{
    const auto rows = static_cast<T>(layout.rows);
    const auto sumOf = [&](const auto& term) {
        T sum = 0;
        for (size_t row = lane; row < layout.rows; row += lanes)
            sum += term(values[row] + residuals[row]);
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
        const T value = values[row] + residuals[row];
        const auto isLow = static_cast<T>(value < middle); // A factor, since a branch would be mispredicted.
        lowSum += isLow * value;
        highSum += (1 - isLow) * value;
        ownLows += value < middle;
    }
    lowSum = total(lowSum);
    highSum = total(highSum);
    const T lows = total(static_cast<T>(ownLows));
    const T highs = rows - lows;

    // With splitsAtZero, each of the two codes stands for the mean of the values on its side. Otherwise the codes stand
    // for the column's mean plus or minus its mean absolute deviation.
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

/// Quantizes values + residuals for the groups [first, end) of a column whose bounds are set. The rounding error is
/// stored in the residuals, to be added to the next gradient (error feedback).
template <typename T>
void PackGroups(const PackedLayout layout, const T* values, T* residuals, const PackedColumn<T> column, size_t first,
                size_t end)
{
    if (layout.bits == 8 * sizeof(T))
    {
        for (size_t row = first; row < end; ++row)
        {
            reinterpret_cast<T*>(column.codes)[row] = values[row] + residuals[row];
            residuals[row] = 0;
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
            const T value = values[row] + residuals[row];
            const size_t code = layout.bits == 1 ? value >= threshold : scale.CodeOf(value);
            residuals[row] = value - scale.ValueOf(code);
            codes |= code << (i * layout.bits);
        }
        for (size_t byte = 0; byte < groupBytes; ++byte)
            column.codes[group * groupBytes + byte] = static_cast<uint8_t>(codes >> (8 * byte));
    }
}

/// Describes a sum of `count` packed matrices. Term number `first` comes first, and the others follow in order.
struct PackedTerms
{
    size_t count;
    size_t first;
    size_t hasFirst; ///< Whether the destination already holds term `first`, unquantized.
};

/// Decodes the rows [first, end) of a column, and either stores them in `values` or adds them to it.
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

/// Calls `visit(column, adds)` for this column of each term, in the order of the sum. `adds` is false for a term that
/// must overwrite the destination.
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

/// Writes the rows [first, end) of one column of the sum into `matrix`.
template <typename T>
void SumPackedRows(const PackedLayout& layout, const PackedTerms& terms, void* packed, size_t column, T* matrix,
                   size_t first, size_t end)
{
    ForEachPackedTerm<T>(layout, terms, packed, column, [&](const PackedColumn<T>& term, bool adds) {
        UnpackRows(layout, term, adds, matrix + column * layout.rows, first, end);
    });
}
} // namespace lockstep
