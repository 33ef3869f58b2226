// Quantizes gradients on the CPU, with the arithmetic of Kernels/Quantization.h.
#include "Backends/Cpu/Kernels.h"

#include "Backends/Cpu/Parallel.h"

#include <array>
#include <cstring>

namespace lockstep::cpu
{
namespace
{
// One bit is by far the most common width, so whole blocks of rows get loops that vectorize. Their results are
// identical to those of the general code.
constexpr size_t BlockRows = 64;

size_t RowsInBlocks(const PackedLayout& layout)
{
    return layout.bits == 1 ? layout.rows / BlockRows * BlockRows : 0;
}

template <typename T>
void PackBlocks(const PackedLayout& layout, const T* values, T* residuals, const PackedColumn<T>& column)
{
    const QuantizationScale<T> scale(column.bounds, 1);
    const T threshold = layout.splitsAtZero ? 0 : T(0.5) * (scale.upper + scale.lower);
    const T low = scale.ValueOf(0);
    const T high = scale.ValueOf(1);
    for (size_t first = 0, end = RowsInBlocks(layout); first < end; first += BlockRows)
    {
        std::array<uint8_t, BlockRows> isHigh{};
#pragma omp simd
        for (size_t i = 0; i < BlockRows; ++i)
        {
            const T value = values[first + i] + residuals[first + i];
            isHigh[i] = value >= threshold;
            residuals[first + i] = value - (value >= threshold ? high : low);
        }
        for (size_t i = 0; i < BlockRows; i += 8)
        {
            constexpr uint64_t gathersLowBits = 0x0102040810204080;
            uint64_t eight = 0;
            std::memcpy(&eight, &isHigh[i], sizeof eight);
            column.codes[(first + i) / 8] = static_cast<uint8_t>(eight * gathersLowBits >> 56);
        }
    }
}

template <typename T>
void UnpackBlocks(const PackedLayout& layout, const PackedColumn<T>& column, bool adds, T* values)
{
    const size_t rows = RowsInBlocks(layout);
    if (rows == 0)
        return;
    const QuantizationScale<T> scale(column.bounds, 1);
    std::array<std::array<T, 4>, 16> ofNibble{};
    for (size_t i = 0; i < 64; ++i)
        ofNibble[i / 4][i % 4] = scale.ValueOf(i / 4 >> i % 4 & 1);
    for (size_t row = 0; row < rows; row += 4)
    {
        std::array<T, 4> four = ofNibble[column.codes[row / 8] >> row % 8 & 15];
        for (size_t i = 0; adds && i < 4; ++i)
            four[i] = values[row + i] + four[i];
        std::ranges::copy(four, values + row);
    }
}
} // namespace

void Pack(const PackCall& call)
{
    const PackedLayout& layout = call.layout;
    WithElementType(call.element, [&]<typename T> {
        ParallelForEach(TaskCount(layout.rows * layout.columns), layout.columns, [&](size_t column) {
            const T* values = static_cast<const T*>(call.values) + column * layout.rows;
            T* residuals = static_cast<T*>(call.residuals) + column * layout.rows;
            const PackedColumn<T> packed(layout, call.packed, column);
            FindBounds(layout, values, residuals, 0, 1, [](T sum) { return sum; }, packed.bounds);
            PackBlocks(layout, values, residuals, packed);
            PackGroups(layout, values, residuals, packed, RowsInBlocks(layout) / 8, layout.Groups());
        });
    });
}

void Unpack(const UnpackCall& call)
{
    const PackedLayout& layout = call.layout;
    WithElementType(call.element, [&]<typename T> {
        ParallelForEach(TaskCount(layout.rows * layout.columns), layout.columns, [&](size_t column) {
            T* sums = static_cast<T*>(call.sums) + column * layout.rows;
            ForEachPackedTerm<T>(layout, call.terms, call.packed, column, [&](const PackedColumn<T>& term, bool adds) {
                UnpackBlocks(layout, term, adds, sums);
                UnpackRows(layout, term, adds, sums, RowsInBlocks(layout), layout.rows);
            });
        });
    });
}
} // namespace lockstep::cpu
