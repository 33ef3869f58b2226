// Operators that move or pick elements along static axes.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// Replaces the axes from `beginAxis` up to but not including `endAxis` with `replacementShape`, keeping the order of
/// the elements. The number of elements must stay the same; one new dimension may be InferredDimension.
CNTK_API FunctionPtr Reshape(const Variable& operand, const NDShape& replacementShape, const Axis& beginAxis,
                             const Axis& endAxis, const std::wstring& name = L"");

/// Works like the overload above, replacing all static axes.
inline FunctionPtr Reshape(const Variable& operand, const NDShape& newShape, const std::wstring& name = L"")
{
    return Reshape(operand, newShape, Axis(0), Axis::EndStaticAxis(), name);
}

/// Reshapes to a matrix whose first axis joins the axes before `axis`, and whose second joins the rest. Axis(-1), the
/// default, puts all axes in the first and gives the second the size 1.
CNTK_API FunctionPtr Flatten(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr Flatten(const Variable& operand, const std::wstring& name = L"");

/// Removes all axes of size 1, or only the listed axes, which must have size 1.
CNTK_API FunctionPtr Squeeze(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Squeeze(const Variable& operand, const std::vector<Axis>& axis, const std::wstring& name = L"");

/// Inserts an axis of size 1 before `axis`.
CNTK_API FunctionPtr ExpandDims(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Swaps two static axes. An axis beyond the operand's last is taken to have size 1.
CNTK_API FunctionPtr TransposeAxes(const Variable& operand, const Axis& axis1, const Axis& axis2,
                                   const std::wstring& name = L"");

/// Swaps the two axes of a matrix. Throws std::invalid_argument for any other operand.
CNTK_API FunctionPtr Transpose(const Variable& operand, const std::wstring& name = L"");

/// Reorders the axes, so that axis i of the result is axis `permutation[i]` of the operand.
CNTK_API FunctionPtr Transpose(const Variable& operand, const std::vector<Axis>& permutation,
                               const std::wstring& name = L"");

/// Keeps, along each listed axis, the elements from `beginIndex` up to but not including `endIndex`. A negative index
/// counts from the end, and an `endIndex` of 0 means the end. The range must not be empty. A stride of n keeps every
/// n-th element, and a negative stride runs through the same range from its last element.
CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::wstring& name = L"");
CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::vector<int>& strides,
                           const std::wstring& name = L"");

/// Concatenates the operands along `axis`, and broadcasts them along the other axes. An axis after the last stacks
/// them.
CNTK_API FunctionPtr Splice(const std::vector<Variable>& operands, const Axis& axis, const std::wstring& name = L"");

/// What Pad puts outside the operand. The examples pad "a b c" with two elements in front.
enum class PaddingMode
{
    CONSTANTPAD = 0,  ///< A constant: k k | a b c
    REFLECTPAD = 1,   ///< A mirror image without the edge: c b | a b c
    SYMMETRICPAD = 2, ///< A mirror image with the edge: b a | a b c
};

/// Adds `head[i]` elements before, and `foot[i]` elements after, each axis i. Both lists need an entry for every axis.
/// Only CONSTANTPAD uses `constantValue`.
CNTK_API FunctionPtr Pad(const Variable& operand, PaddingMode mode, const std::vector<size_t>& head,
                         const std::vector<size_t>& foot, double constantValue = 0, const std::wstring& name = L"");

/// Picks the slices of `reference` at `indices` along its last axis, which is replaced by the axes of `indices`. If
/// `axis` is given, it is swapped with the last axis before and after. An index that is out of range gives zeros.
CNTK_API FunctionPtr GatherOp(const Variable& indices, const Variable& reference, const std::wstring& name = L"");
CNTK_API FunctionPtr GatherOp(const Variable& indices, const Variable& reference, const Axis& axis,
                              const std::wstring& name = L"");

/// Turns each index into a one-hot vector of size `numClass`, along a new axis at the position `axis`. An index that is
/// out of range gives zeros. The result is stored dense, whatever `outputSparse` says.
CNTK_API FunctionPtr OneHotOp(const Variable& operand, size_t numClass, bool outputSparse, const Axis& axis,
                              const std::wstring& name = L"");

/// Has two outputs: the `k` largest elements along `axis`, in descending order, and their indices. `axis` defaults to
/// 0. Of equal elements the earlier comes first, and NaN comes last.
CNTK_API FunctionPtr TopK(const Variable& operand, size_t k, const std::wstring& name = L"");
CNTK_API FunctionPtr TopK(const Variable& operand, size_t k, const Axis& axis, const std::wstring& name = L"");

namespace Internal
{
/// This is the same as the public Slice.
CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::vector<int>& strides,
                           const std::wstring& name = L"");

/// Inserts axes of size 1, at the positions that `axes` gives in the result.
CNTK_API FunctionPtr Unsqueeze(const Variable& operand, const std::vector<Axis>& axes, const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
