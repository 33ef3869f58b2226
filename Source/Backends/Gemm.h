// Describes a MatMul instruction as calls of a row-major BLAS.
#pragma once

#include "IR/Instruction.h"

namespace lockstep
{
/// A batch of products C (m x n) = op(A) (m x k) * op(B) (k x n). If `strideC` is 0, the products are summed into one
/// C.
struct Gemm
{
    bool transposeA = false;
    bool transposeB = false;
    size_t m = 0;
    size_t n = 0;
    size_t k = 0;
    size_t leadingA = 0;
    size_t leadingB = 0;
    size_t leadingC = 0;
    size_t batch = 1;
    size_t strideA = 0;
    size_t strideB = 0;
    size_t strideC = 0;
};

/// Folds the rows into one large product wherever the memory layout allows.
inline Gemm DescribeGemm(const ir::Instruction& instruction, ir::RowCounts rows)
{
    const auto [transposeA, transposeB] = std::get<ir::MatMul>(instruction.operation);
    const ir::Type& a = instruction.inputs[0];
    const ir::Type& b = instruction.inputs[1];
    const ir::Type& c = instruction.outputs[0];
    const size_t count = std::max(a.Rows(rows), b.Rows(rows));

    Gemm gemm{transposeA, transposeB, c.dims[0], c.dims[1], a.dims[transposeA ? 0 : 1],
              a.dims[1],  b.dims[1],  c.dims[1]};
    if (a.HasRows() && !b.HasRows() && c.HasRows() && !transposeA)
    {
        gemm.m *= count;
    }
    else if (a.HasRows() && b.HasRows() && !c.HasRows() && transposeA && !transposeB)
    {
        gemm.k *= count;
    }
    else
    {
        const auto stride = [](const ir::Type& type) { return type.HasRows() ? type.RowSize() : 0; };
        gemm.batch = count;
        gemm.strideA = stride(a);
        gemm.strideB = stride(b);
        gemm.strideC = stride(c);
    }
    return gemm;
}
} // namespace lockstep
