// A matrix product of floats on one thread, cut into blocks and panels that stay in cache.
#pragma once

#include "Backends/Cpu/Products/Panel.h"

namespace lockstep::cpu
{
/// A matrix in row-major memory, or its transpose.
struct Operand
{
    const float* elements = nullptr;
    size_t stride = 0;
    bool isTransposed = false;

    const float* At(size_t row, size_t column) const
    {
        return elements + (isTransposed ? column * stride + row : row * stride + column);
    }

    Operand From(size_t row, size_t column) const { return {At(row, column), stride, isTransposed}; }
    Operand Transposed() const { return {elements, stride, !isTransposed}; }
};

/// C (m x n) = A (m x k) * B (k x n)
struct FloatProduct
{
    size_t m = 0;
    size_t n = 0;
    size_t k = 0;
    Operand a;
    Operand b;
    float* c = nullptr;
    size_t strideC = 0;
    bool accumulates = false;
};

/// The number of floats of scratch memory that MultiplyInBlocks needs, whatever the product's size.
constexpr size_t ProductScratch = size_t{1} << 18;

void MultiplyInBlocks(const PanelLoops& loops, const FloatProduct& product, float* scratch);

/// Copies a `depth` x `columns` block of B to `packed`, and pads each row with zeros to a whole number of vectors.
void PackPanel(const PanelLoops& loops, const Operand& b, size_t depth, size_t columns, float* packed);

/// Sets the unpacked matrix `b` as the panel's B. After the panel has been multiplied, `packed` holds a packed copy of
/// `b`, provided that the panel has at least PanelLoops::tileRows rows.
void UseUnpacked(const PanelLoops& loops, const Operand& b, size_t depth, float* packed, Panel& panel);
} // namespace lockstep::cpu
