// In training, one of a product's three matrices is a layer's weights or their gradient. That matrix is far larger than
// the other two, and is not in cache. Each loop order in this file passes over it only once, and prefetches it while
// the arithmetic runs.
#include "Backends/Cpu/Products/BlockedProduct.h"

namespace lockstep::cpu
{
namespace
{
// The blocks are sized for a second-level cache of 512 KiB. They are fixed, so that a rerun gives the same bits.
constexpr size_t FewRows = 256;
constexpr size_t StreamedFloats = 49152;
constexpr size_t BlockFloats = 65536;
constexpr Range PackedDepth{256, 512};
constexpr size_t RowsAtOnce = 24;

// A panel of this depth leaves room for A in the first-level cache.
size_t StreamedDepth(const PanelLoops& loops)
{
    return loops.widest > 16 ? 96 : 192;
}

void CopyRows(Rows<const float> from, size_t rows, size_t columns, Rows<float> to)
{
    for (size_t row = 0; row < rows; ++row)
        std::copy_n(from[row], columns, to[row]);
}

// Whether `rows` rows with this stride map to so few cache sets that they would evict each other.
bool CrowdsCache(size_t stride, size_t rows)
{
    constexpr size_t page = 1024;
    return rows > RowsAtOnce && rows * std::min(stride & -stride, 16 * page) > 64 * page;
}

Rows<const float> RowsOf(const PanelLoops& loops, const Operand& a, size_t rows, size_t depth, float* scratch)
{
    if (a.isTransposed)
        loops.transpose(a.elements, a.stride, depth, rows, scratch, SpreadStride(depth));
    else if (CrowdsCache(a.stride, rows))
        CopyRows({a.elements, a.stride}, rows, depth, {scratch, SpreadStride(depth)});
    else
        return {a.elements, a.stride};
    return {scratch, SpreadStride(depth)};
}

Ahead AheadOf(const Operand& matrix, Range rows, Range columns)
{
    if (rows.Size() == 0 || columns.Size() == 0)
        return {};
    const float* first = matrix.At(rows.begin, columns.begin);
    if (matrix.isTransposed)
        std::swap(rows, columns);
    return {first, matrix.stride, rows.Size(), columns.Size()};
}

// Returns the next range of the same size, clipped to `end`.
Range After(Range range, size_t end)
{
    return {range.end, std::min(range.end + range.Size(), end)};
}

Ahead ShareOf(const Ahead& ahead, size_t part, size_t parts)
{
    const Range rows = PartOf(ahead.rows, part, parts);
    return {ahead.first + rows.begin * ahead.stride, ahead.stride, rows.Size(), ahead.columns};
}

// For products with few rows: all rows of A are multiplied with each panel of B while that panel is in cache. The next
// block of B is prefetched by rows, which memory delivers much faster than by panels.
void StreamBlockOfB(const PanelLoops& loops, const FloatProduct& product, Range block, float* scratch)
{
    const size_t deepest = StreamedDepth(loops);
    float* packed = scratch;
    float* copyOfA = packed + deepest * loops.widest;
    float* copyOfC = copyOfA + product.m * SpreadStride(deepest);
    const Rows<float> result{product.c + block.begin, product.strideC};
    const bool copiesC = product.k > deepest && !product.accumulates && CrowdsCache(product.strideC, product.m);
    const Rows<float> c = copiesC ? Rows<float>{copyOfC, SpreadStride(block.Size())} : result;
    const size_t panels = CeilDivide(block.Size(), loops.widest);
    ForEachBlock(product.k, deepest, 4, [&](Range depth) {
        const auto a = RowsOf(loops, product.a.From(0, depth.begin), product.m, depth.Size(), copyOfA);
        const bool isLast = depth.end == product.k;
        const Range nextDepth = isLast ? Range{0, std::min(deepest, product.k)} : After(depth, product.k);
        const Ahead nextA = AheadOf(product.a, {0, product.m}, nextDepth);
        const Ahead nextB = AheadOf(product.b, nextDepth, isLast ? After(block, product.n) : block);
        size_t index = 0;
        ForEachPanel(loops, block, [&](Range columns) {
            Panel panel{.rows = product.m,
                        .columns = columns.Size(),
                        .a = a,
                        .depth = depth.Size(),
                        .c = {c.origin + (columns.begin - block.begin), c.stride},
                        .accumulates = product.accumulates || depth.begin != 0,
                        .ahead = {ShareOf(nextB, index, panels), ShareOf(nextA, index, panels)}};
            ++index;
            UseUnpacked(loops, product.b.From(depth.begin, columns.begin), depth.Size(), packed, panel);
            loops.multiply(panel);
        });
    });
    if (copiesC)
        CopyRows({c.origin, c.stride}, product.m, block.Size(), result);
}

// Multiplies all rows of A with one block of B. The block is packed while the first rows are computed.
void StreamRowsPast(const PanelLoops& loops, const FloatProduct& product, Range depth, Range block, float* scratch)
{
    float* transposedA = scratch + RoundUp(block.Size(), loops.widest) * depth.Size();
    const size_t panels = CeilDivide(block.Size(), loops.widest);
    ForEachBlock(product.m, RowsAtOnce, loops.tileRows, [&](Range rows) {
        const auto a = RowsOf(loops, product.a.From(rows.begin, depth.begin), rows.Size(), depth.Size(), transposedA);
        const Ahead nextA = AheadOf(product.a, After(rows, product.m), depth);
        const Ahead nextC = AheadOf({product.c, product.strideC}, After(rows, product.m), block);
        size_t index = 0;
        ForEachPanel(loops, block, [&](Range columns) {
            float* packed = scratch + (columns.begin - block.begin) * depth.Size();
            Panel panel{.rows = rows.Size(),
                        .columns = columns.Size(),
                        .a = a,
                        .depth = depth.Size(),
                        .b = packed,
                        .strideB = RoundUp(columns.Size(), loops.lanes),
                        .c = {product.c + rows.begin * product.strideC + columns.begin, product.strideC},
                        .accumulates = product.accumulates || depth.begin != 0};
            panel.ahead = {ShareOf(nextC, index, panels), ShareOf(nextA, index, panels)};
            ++index;
            if (rows.begin == 0)
            {
                UseUnpacked(loops, product.b.From(depth.begin, columns.begin), depth.Size(), packed, panel);
                panel.ahead[1] = AheadOf(product.b, depth, After(columns, block.end));
            }
            loops.multiply(panel);
        });
    });
}

void StreamRows(const PanelLoops& loops, const FloatProduct& product, float* scratch)
{
    const size_t deepest = std::clamp<size_t>(RoundUp(BlockFloats / product.n, 4), PackedDepth.begin, PackedDepth.end);
    const size_t widestBlock = RoundUp(BlockFloats / std::min(product.k, deepest), loops.widest);
    ForEachBlock(product.n, widestBlock, loops.widest, [&](Range block) {
        ForEachBlock(product.k, deepest, 4,
                     [&](Range depth) { StreamRowsPast(loops, product, depth, block, scratch); });
    });
}

// Computes the transposed product, in which a transposed B is the left operand and can be read in place. Only the small
// matrices then have to be transposed.
void StreamTransposedB(const PanelLoops& loops, const FloatProduct& product, float* scratch)
{
    const size_t stride = SpreadStride(product.m);
    ForEachBlock(product.n, RoundUp(BlockFloats / stride, RowsAtOnce), RowsAtOnce, [&](Range block) {
        const FloatProduct swapped{
            block.Size(),           product.m, product.k, product.b.From(0, block.begin).Transposed(),
            product.a.Transposed(), scratch,   stride};
        StreamRows(loops, swapped, scratch + block.Size() * stride);
        loops.transpose(scratch, stride, block.Size(), product.m, product.c + block.begin, product.strideC);
    });
}
} // namespace

void PackPanel(const PanelLoops& loops, const Operand& b, size_t depth, size_t columns, float* packed)
{
    const size_t width = RoundUp(columns, loops.lanes);
    if (width != columns)
        std::fill_n(packed, depth * width, 0.0F);
    if (b.isTransposed)
        return loops.transpose(b.elements, b.stride, columns, depth, packed, width);
    for (size_t row = 0; row < depth; ++row)
        std::copy_n(b.At(row, 0), columns, packed + row * width);
}

void UseUnpacked(const PanelLoops& loops, const Operand& b, size_t depth, float* packed, Panel& panel)
{
    if (b.isTransposed || panel.columns % loops.lanes != 0)
    {
        PackPanel(loops, b, depth, panel.columns, packed);
        panel.b = packed;
        panel.strideB = RoundUp(panel.columns, loops.lanes);
        return;
    }
    panel.b = b.elements;
    panel.strideB = b.stride;
    panel.packed = packed;
}

void MultiplyInBlocks(const PanelLoops& loops, const FloatProduct& product, float* scratch)
{
    const bool fillsVectors = RoundUp(product.m, loops.lanes) - product.m < loops.lanes / 2;
    if (product.b.isTransposed && !product.accumulates && product.m <= FewRows && product.n > 2 * product.m &&
        fillsVectors)
        StreamTransposedB(loops, product, scratch);
    else if (product.m <= FewRows)
        ForEachBlock(product.n, StreamedFloats / StreamedDepth(loops), loops.widest,
                     [&](Range block) { StreamBlockOfB(loops, product, block, scratch); });
    else
        StreamRows(loops, product, scratch);
}
} // namespace lockstep::cpu
