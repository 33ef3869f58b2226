// The operators. Each adds one node to a graph and works on every sample of a minibatch.
#pragma once

#include "Lockstep/ImageOperators.h"

namespace CNTK
{
// Elementwise. Axes are matched from the first one on; a missing axis, or one of size 1, is broadcast.

CNTK_API FunctionPtr Negate(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr ReLU(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Sigmoid(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Tanh(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Plus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr Minus(const Variable& leftOperand, const Variable& rightOperand, const std::wstring& name = L"");
CNTK_API FunctionPtr ElementTimes(const Variable& leftOperand, const Variable& rightOperand,
                                  const std::wstring& name = L"");

inline FunctionPtr operator-(const Variable& operand)
{
    return Negate(operand);
}

inline FunctionPtr operator+(const Variable& leftOperand, const Variable& rightOperand)
{
    return Plus(leftOperand, rightOperand);
}

inline FunctionPtr operator-(const Variable& leftOperand, const Variable& rightOperand)
{
    return Minus(leftOperand, rightOperand);
}

/// In training, zeroes each element with probability `dropoutRate` and scales the others up to keep the mean.
/// A sample gets the same mask at any rank count.
CNTK_API FunctionPtr Dropout(const Variable& operand, double dropoutRate,
                             unsigned long seed = SentinelValueForAutoSelectRandomSeed, const std::wstring& name = L"");

// Shapes.

/// Replaces the axes from `beginAxis` up to `endAxis`. One new dimension may be inferred.
CNTK_API FunctionPtr Reshape(const Variable& operand, const NDShape& replacementShape, const Axis& beginAxis,
                             const Axis& endAxis, const std::wstring& name = L"");

inline FunctionPtr Reshape(const Variable& operand, const NDShape& newShape, const std::wstring& name = L"")
{
    return Reshape(operand, newShape, Axis(0), Axis::EndStaticAxis(), name);
}

// Products.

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

// Classification and losses.

/// Normalizes over all elements of a sample, or over one axis.
CNTK_API FunctionPtr Softmax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Softmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// The sum of squared differences over a sample.
CNTK_API FunctionPtr SquaredError(const Variable& prediction, const Variable& targets, const std::wstring& name = L"");

/// `prediction` holds unnormalized scores along `axis`, and `labels` a distribution.
CNTK_API FunctionPtr CrossEntropyWithSoftmax(const Variable& prediction, const Variable& labels, const Axis& axis,
                                             const std::wstring& name = L"");

inline FunctionPtr CrossEntropyWithSoftmax(const Variable& prediction, const Variable& labels,
                                           const std::wstring& name = L"")
{
    return CrossEntropyWithSoftmax(prediction, labels, Axis(0), name);
}

/// 1 where the highest score is not the label, else 0. A `topN` above 1 is not supported yet.
CNTK_API FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, size_t topN,
                                         const Axis& axis, const std::wstring& name = L"");

inline FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, size_t topN,
                                       const std::wstring& name = L"")
{
    return ClassificationError(prediction, labels, topN, Axis(0), name);
}

inline FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, const Axis& axis,
                                       const std::wstring& name = L"")
{
    return ClassificationError(prediction, labels, 1, axis, name);
}

inline FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels,
                                       const std::wstring& name = L"")
{
    return ClassificationError(prediction, labels, Axis(0), name);
}

// Not supported yet: a program that names these builds, and a call throws.

CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::wstring& name = L"");

CNTK_API FunctionPtr PastValue(const Variable& operand, const Variable& initialState, size_t offset = 1,
                               const std::wstring& name = L"");

namespace Sequence
{
CNTK_API FunctionPtr Last(const Variable& operand, const std::wstring& name = L"");
} // namespace Sequence
} // namespace CNTK
