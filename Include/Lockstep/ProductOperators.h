// Products of matrices and tensors.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
enum : int
{
    TimesNoInferredInputRank = -1,
    TimesReduceSequenceAxisWithoutInferredInputRank = -2,
};

/// Keeps the first `outputRank` axes of the left operand, and contracts its others with the first axes of the right.
/// If the left's last dimension is inferred, `inferInputRankToMap` is how many axes of the right stay uncontracted.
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

/// Times with a left vector or matrix transposed.
CNTK_API FunctionPtr TransposeTimes(const Variable& leftOperand, const Variable& rightOperand, size_t outputRank,
                                    const std::wstring& name = L"");

inline FunctionPtr TransposeTimes(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"")
{
    return TransposeTimes(leftOperand, rightOperand, 1, name);
}

namespace Internal
{
/// `Times(rightOperand, leftOperand)` of the first two axes, for each place along the others.
CNTK_API FunctionPtr MatMul(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");

/// `alpha * Times(A, B) + beta * C`
CNTK_API FunctionPtr Gemm(const Variable& operandA, const Variable& operandB, const Variable& operandC,
                          float alpha = 1.0, float beta = 1.0, bool transA = false, bool transB = false,
                          const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
