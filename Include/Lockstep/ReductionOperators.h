// Operators that work along axes. An axis is a static one, Axis::AllStaticAxes(), Axis::DefaultBatchAxis() or
// Axis::AllAxes(). In distributed training the last two cover only a rank's own share of the minibatch.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
// A static axis stays, with size 1. Reducing all static axes gives a scalar.

CNTK_API FunctionPtr ReduceSum(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMean(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMin(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceLogSum(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceProd(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

CNTK_API FunctionPtr ReduceSum(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                               const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMean(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMax(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                               const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceMin(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                               const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceLogSum(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                  const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceProd(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceL1(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                              const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceL2(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                              const std::wstring& name = L"");
CNTK_API FunctionPtr ReduceSumSquare(const Variable& operand, const std::vector<Axis>& axes, bool keepDims = true,
                                     const std::wstring& name = L"");

/// Of equal elements, these find the first.
CNTK_API FunctionPtr Argmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr Argmin(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// 1 for the first largest element of a sample, and 0 for the others.
CNTK_API FunctionPtr Hardmax(const Variable& operand, const std::wstring& name = L"");

/// Without an axis, it normalizes over all elements of a sample.
CNTK_API FunctionPtr Softmax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Softmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Without an axis, it normalizes over the first one.
CNTK_API FunctionPtr LogSoftmax(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr LogSoftmax(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

namespace Internal
{
/// The reduction is "Sum", "Mean", "Max", "Min", "LogSum", "Prod", "Argmax" or "Argmin".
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
