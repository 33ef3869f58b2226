// Highway includes this file once for each instruction set.
#include "Backends/Cpu/Products/FewRows.h"

#include "Backends/Cpu/Caches.h"
#include "Backends/Cpu/Parallel.h"
#include "Backends/Cpu/Products/Terms.h"

#include <array>
#include <bit>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/Products/FewRows.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

constexpr bool HasManyRegisters = VectorRegisters(hn::MaxLanes(hn::ScalableTag<float>()) * sizeof(float)) == 32;

// One core needs about this many sequential streams to reach the bandwidth of the shared cache.
constexpr size_t Streams = 8;

template <typename T>
struct Loops
{
    using Tag = hn::ScalableTag<T>;
    using Vector = hn::Vec<Tag>;
    static constexpr size_t Lanes = hn::MaxLanes(Tag());

    // Loads `count` elements, and zeros the other lanes.
    static HWY_INLINE Vector LoadSome(const T* from, size_t count)
    {
        if (count == Lanes)
            return hn::LoadU(Tag(), from);
#if HWY_TARGET <= HWY_AVX2 // In AVX2 and AVX-512, a masked load does not touch the other lanes.
        return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
        std::array<T, Lanes> lanes{};
        std::copy_n(from, count, lanes.data());
        return hn::LoadU(Tag(), lanes.data());
#endif
    }

    // Holds a block of B in registers, and adds its product with each row of A to C.
    template <size_t Depth, size_t Vectors>
    static HWY_INLINE void AddBlock(const Product<T>& product, size_t depth, size_t column, size_t count = Lanes)
    {
        std::array<std::array<Vector, Vectors>, Depth> b; // NOLINT(cppcoreguidelines-pro-type-member-init)
        const T* from = product.b.elements + depth * product.b.stride + column;
#pragma GCC unroll 8
        for (size_t term = 0; term < Depth; ++term, from += product.b.stride)
#pragma GCC unroll 2
            for (size_t i = 0; i < Vectors; ++i)
                b[term][i] = LoadSome(from + i * Lanes, count);
        const T* a = product.a.elements + depth;
        T* c = product.c + column;
#pragma GCC unroll 1
        for (size_t row = 0; row < product.m; ++row, a += product.a.stride, c += product.strideC)
#pragma GCC unroll 2
            for (size_t i = 0; i < Vectors; ++i)
            {
                Vector sum = hn::LoadU(Tag(), c + i * Lanes);
#pragma GCC unroll 8
                for (size_t term = 0; term < Depth; ++term)
                    sum = hn::MulAdd(hn::Set(Tag(), a[term]), b[term][i], sum);
                hn::StoreU(sum, Tag(), c + i * Lanes);
            }
    }

    template <size_t Depth>
    static HWY_INLINE void AddRows(const Product<T>& product, size_t depth)
    {
        constexpr size_t vectors = HasManyRegisters ? 2 : 1;
        size_t column = 0;
        for (; column + vectors * Lanes <= product.n; column += vectors * Lanes)
            AddBlock<Depth, vectors>(product, depth, column);
        for (; column < product.n; column += Lanes)
            AddBlock<Depth, 1>(product, depth, column, std::min(Lanes, product.n - column));
    }

    // For a B that is not transposed. The rows of C must be padded to whole cache lines.
    static void SumScaledRows(const Product<T>& given)
    {
        const Product<T> product = given; // The compiler knows that no store changes a copy.
        for (size_t row = 0; row < product.m; ++row)
            std::fill_n(product.c + row * product.strideC, RoundUp(product.n, Lanes), T{0});
        size_t depth = 0;
        for (; depth + Streams <= product.k; depth += Streams)
            AddRows<Streams>(product, depth);
        for (; depth < product.k; ++depth)
            AddRows<1>(product, depth);
    }

    static constexpr size_t DotColumns = HasManyRegisters ? Streams : Streams / 2;

    template <size_t RowCount>
    static void DotTile(const Product<T>& product, size_t firstRow, size_t firstColumn)
    {
        // Past the last column, the tile repeats that column and drops the results.
        const size_t columns = std::min(DotColumns, product.n - firstColumn);
        std::array<const T*, DotColumns> b{};
        std::array<std::array<Vector, RowCount>, DotColumns> sums; // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 8
        for (size_t column = 0; column < DotColumns; ++column)
        {
            b[column] = product.b.At(0, firstColumn + std::min(column, columns - 1));
#pragma GCC unroll 3
            for (size_t row = 0; row < RowCount; ++row)
                sums[column][row] = hn::Zero(Tag());
        }
        const auto addTerms = [&](size_t depth, size_t count) __attribute__((always_inline)) HWY_ATTR {
            std::array<Vector, RowCount> a; // NOLINT(cppcoreguidelines-pro-type-member-init)
#pragma GCC unroll 3
            for (size_t row = 0; row < RowCount; ++row)
                a[row] = LoadSome(product.a.elements + (firstRow + row) * product.a.stride + depth, count);
#pragma GCC unroll 8
            for (size_t column = 0; column < DotColumns; ++column)
            {
                const Vector terms = LoadSome(b[column] + depth, count);
#pragma GCC unroll 3
                for (size_t row = 0; row < RowCount; ++row)
                    sums[column][row] = hn::MulAdd(a[row], terms, sums[column][row]);
            }
        };
        const size_t rest = product.k % Lanes;
        for (size_t depth = 0; depth < product.k - rest; depth += Lanes)
            addTerms(depth, Lanes);
        if (rest != 0)
            addTerms(product.k - rest, rest);
#pragma GCC unroll 8
        for (size_t column = 0; column < DotColumns; ++column)
#pragma GCC unroll 3
            for (size_t row = 0; row < RowCount; ++row)
                if (column < columns)
                    product.c[(firstRow + row) * product.strideC + firstColumn + column] =
                        hn::GetLane(hn::SumOfLanes(Tag(), sums[column][row]));
    }

    // For a transposed B.
    static void DotProducts(const Product<T>& product)
    {
        static constexpr std::array byRows{DotTile<1>, DotTile<2>, DotTile<3>};
        for (size_t column = 0; column < product.n; column += DotColumns)
            for (size_t row = 0; row < product.m; row += byRows.size())
                byRows[std::min(byRows.size(), product.m - row) - 1](product, row, column);
    }
};

const auto* LoopsOfFewRows()
{
    static constexpr std::pair both{std::array{Loops<float>::SumScaledRows, Loops<float>::DotProducts},
                                    std::array{Loops<double>::SumScaledRows, Loops<double>::DotProducts}};
    return &both;
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
namespace
{
HWY_EXPORT(LoopsOfFewRows);

template <typename T>
void MultiplyPart(const Product<T>& product)
{
    const auto& loops = std::get<std::array<void (*)(const Product<T>&), 2>>(*HWY_DYNAMIC_DISPATCH(LoopsOfFewRows)());
    loops[product.b.isTransposed ? 1 : 0](product);
}

// Whole rows of B stream much faster than parts of rows, so the threads divide the depth first and the columns second.
// The depth is cut by its size alone, which keeps the order of the sums the same for any number of threads.
template <typename T>
void MultiplyInLayers(const Product<T>& product, size_t tasks, Workspace& workspace)
{
    constexpr size_t line = CacheLineBytes / sizeof(T);
    const size_t layers = std::bit_floor(std::clamp<size_t>(product.k / 256, 1, 8));
    const size_t bands = CeilDivide(tasks, layers);
    const size_t stride = SpreadStride<T>(product.n);
    T* sums = workspace.Reserve<T>(layers * product.m * stride);
    ParallelForEach(tasks, layers * bands, [&](size_t index) {
        const size_t layer = index / bands;
        const Range depth = PartOf(product.k, layer, layers, 8);
        const Range band = PartOf(product.n, index % bands, bands, line);
        if (band.Size() != 0)
            MultiplyPart<T>({product.m, band.Size(), depth.Size(), product.a.From(0, depth.begin),
                             product.b.From(depth.begin, band.begin), sums + layer * product.m * stride + band.begin,
                             stride});
    });
    SumTerms<T>(sums, layers, stride, product);
}
} // namespace

template <typename T>
void MultiplyFewRows(const Product<T>& product, Workspace& workspace)
{
    const size_t tasks = TaskCount(product.k * product.n * (product.m + 3) / 32);
    if (!product.b.isTransposed)
        return MultiplyInLayers(product, tasks, workspace);
    ParallelFor(tasks, product.n, 16, [&](size_t /*task*/, Range band) {
        MultiplyPart<T>({product.m, band.Size(), product.k, product.a, product.b.From(0, band.begin),
                         product.c + band.begin, product.strideC});
    });
}

template void MultiplyFewRows(const Product<float>&, Workspace&);
template void MultiplyFewRows(const Product<double>&, Workspace&);
} // namespace lockstep::cpu
#endif
