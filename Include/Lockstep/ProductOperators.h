// Products of matrices and tensors.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// Special values for the `inferInputRankToMap` of Times.
enum : int
{
    /// The left operand keeps the number of axes that it has.
    TimesNoInferredInputRank = -1,

    /// Like TimesNoInferredInputRank, but also sums the products over the sequence axis, which both operands must have.
    TimesReduceSequenceAxisWithoutInferredInputRank = -2,
};

/// Computes a matrix or tensor product. It keeps the first `outputRank` axes of the left operand, by default one, and
/// contracts the others with the first axes of the right operand. So [m x k] times [k x n] is [m x n]. If the left
/// operand's last dimension is inferred, an `inferInputRankToMap` of 0 or more adds axes to that operand until only
/// that many axes of the right operand stay uncontracted.
CNTK_API FunctionPtr Times(const Variable& leftOperand, const Variable& rightOperand, size_t outputRank,
                           int inferInputRankToMap, const std::wstring& name = L"");

inline FunctionPtr Times(const Variable& leftOperand, const Variable& rightOperand, size_t outputRank,
                         const std::wstring& name = L"")
{
    return Times(leftOperand, rightOperand, outputRank, TimesNoInferredInputRank, name);
}

inline FunctionPtr Times(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"")
{
    return Times(leftOperand, rightOperand, 1, name);
}

/// Computes Times with the left operand, a vector or a matrix, transposed. `outputRank` must be 1.
CNTK_API FunctionPtr TransposeTimes(const Variable& leftOperand, const Variable& rightOperand, size_t outputRank,
                                    const std::wstring& name = L"");

inline FunctionPtr TransposeTimes(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"")
{
    return TransposeTimes(leftOperand, rightOperand, 1, name);
}

namespace Internal
{
/// Computes Times(rightOperand, leftOperand) over the first two axes, for each index of the other axes, which are
/// broadcast. This is the batched product of left and right as row-major matrices.
CNTK_API FunctionPtr MatMul(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// Computes alpha * Times(A, B) + beta * C for matrices A and B, which `transA` and `transB` transpose first.
CNTK_API FunctionPtr Gemm(const Variable& operandA, const Variable& operandB, const Variable& operandC,
                          float alpha = 1.0, float beta = 1.0, bool transA = false, bool transB = false,
                          const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
