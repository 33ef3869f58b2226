// Operators that work along axes. A reduction takes a static axis, Axis::AllStaticAxes(), Axis::DefaultBatchAxis() or
// Axis::AllAxes(); a list of axes may also hold Axis::OperandSequenceAxis(). In distributed training, a reduction over
// the batch axis or all axes covers only this rank's share of the minibatch.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// Reductions along one axis. A reduced static axis stays, with size 1, but reducing all static axes gives a scalar.

/// Adds the elements along `axis`.
CNTK_API FunctionPtr ReduceSum(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Averages the elements along `axis`.
CNTK_API FunctionPtr ReduceMean(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Takes the largest element along `axis`.
CNTK_API FunctionPtr ReduceMax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Takes the smallest element along `axis`.
CNTK_API FunctionPtr ReduceMin(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Computes log(sum(exp(x))) along `axis`, without overflow.
CNTK_API FunctionPtr ReduceLogSum(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Multiplies the elements along `axis`. As in CNTK, a factor of 0 gets no gradient.
CNTK_API FunctionPtr ReduceProd(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Adds the elements along `axes`. With `keepDims`, here and below, each listed static axis stays with size 1.
CNTK_API FunctionPtr ReduceSum(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                               const std::wstring& name = L"");

/// Averages the elements along `axes`.
CNTK_API FunctionPtr ReduceMean(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                const std::wstring& name = L"");

/// Takes the largest element along `axes`.
CNTK_API FunctionPtr ReduceMax(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                               const std::wstring& name = L"");

/// Takes the smallest element along `axes`.
CNTK_API FunctionPtr ReduceMin(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                               const std::wstring& name = L"");

/// Computes log(sum(exp(x))) along `axes`, without overflow.
CNTK_API FunctionPtr ReduceLogSum(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                  const std::wstring& name = L"");

/// Multiplies the elements along `axes`.
CNTK_API FunctionPtr ReduceProd(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                const std::wstring& name = L"");

/// Adds the absolute values along `axes`.
CNTK_API FunctionPtr ReduceL1(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                              const std::wstring& name = L"");

/// Computes the square root of the sum of squares along `axes`.
CNTK_API FunctionPtr ReduceL2(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                              const std::wstring& name = L"");

/// Adds the squares along `axes`.
CNTK_API FunctionPtr ReduceSumSquare(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                     const std::wstring& name = L"");

/// Gives the index of the first largest element along `axis`, as a number of the operand's element type.
CNTK_API FunctionPtr Argmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Gives the index of the first smallest element along `axis`, as a number of the operand's element type.
CNTK_API FunctionPtr Argmin(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Gives 1 for the first largest element of each sample, and 0 for the other elements.
CNTK_API FunctionPtr Hardmax(const Variable& operand, const std::wstring& name = L"");

/// Computes exp(x) / sum(exp(x)) along the static `axis` or, if none is given, over all elements of a sample.
CNTK_API FunctionPtr Softmax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Softmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Computes the logarithm of the softmax along `axis`, without overflow. Unlike Softmax, it defaults to axis 0.
CNTK_API FunctionPtr LogSoftmax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr LogSoftmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

namespace Internal
{
/// Applies the reduction named "Sum", "Mean", "Max", "Min", "LogSum", "Prod", "Argmax" or "Argmin". With
/// `keepReducedDimensions`, reduced static axes stay with size 1. If that argument is left out, they stay unless
/// AllStaticAxes() or AllAxes() is given.
CNTK_API FunctionPtr ReduceElements(const Variable& operand, const std::wstring& reductionOpName, const Axis& axis,
                                    const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceElements(const Variable& operand, const std::wstring& reductionOpName, const Axis& axis,
                                    bool keepReducedDimensions, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceElements(const Variable& operand, const std::wstring& reductionOpName,
                                    const std::vector<Axis>& axes, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceElements(const Variable& operand, const std::wstring& reductionOpName,
                                    const std::vector<Axis>& axes, bool keepReducedDimensions,
                                    const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
