// Operators that move or pick elements along static axes.
#pragma once

#include "Lockstep/Function.h"

namespace CNTK
{
/// Replaces the axes from `beginAxis` up to `endAxis`. One new dimension may be inferred.
CNTK_API FunctionPtr Reshape(const Variable& operand, const NDShape& replacementShape, const Axis& beginAxis,
                             const Axis& endAxis, const std::wstring& name = L"");

inline FunctionPtr Reshape(const Variable& operand, const NDShape& newShape, const std::wstring& name = L"")
{
    return Reshape(operand, newShape, Axis(0), Axis::EndStaticAxis(), name);
}

/// A matrix whose second axis joins the axes from `axis` on. Axis(-1), the default, leaves it a size of 1.
CNTK_API FunctionPtr Flatten(const Variable& operand, const Axis& axis, const std::wstring& name = L"");
CNTK_API FunctionPtr Flatten(const Variable& operand, const std::wstring& name = L"");

/// Drops axes of size 1: all of them, or those named.
CNTK_API FunctionPtr Squeeze(const Variable& operand, const std::wstring& name = L"");
CNTK_API FunctionPtr Squeeze(const Variable& operand, const std::vector<Axis>& axis, const std::wstring& name = L"");

/// Inserts an axis of size 1 before `axis`.
CNTK_API FunctionPtr ExpandDims(const Variable& operand, const Axis& axis, const std::wstring& name = L"");

/// Swaps two axes. An axis beyond the operand's rank has size 1.
CNTK_API FunctionPtr TransposeAxes(const Variable& operand, const Axis& axis1, const Axis& axis2,
                                   const std::wstring& name = L"");
CNTK_API FunctionPtr Transpose(const Variable& operand, const std::wstring& name = L"");

/// Axis i of the result is axis `permutation[i]` of the operand.
CNTK_API FunctionPtr Transpose(const Variable& operand, const std::vector<Axis>& permutation,
                               const std::wstring& name = L"");

/// A negative index counts from the end, and an end index of 0 is the end. A negative stride goes through the same
/// range from its last element.
CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::wstring& name = L"");
CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::vector<int>& strides,
                           const std::wstring& name = L"");

/// Concatenates along `axis`, which may be a new one, and broadcasts along the others.
CNTK_API FunctionPtr Splice(const std::vector<Variable>& operands, const Axis& axis, const std::wstring& name = L"");

enum class PaddingMode
{
    CONSTANTPAD = 0,
    REFLECTPAD = 1,   ///< c b | a b c
    SYMMETRICPAD = 2, ///< b a | a b c
};

/// `head` and `foot` have a count for each axis.
CNTK_API FunctionPtr Pad(const Variable& operand, PaddingMode mode, const std::vector<size_t>& head,
                         const std::vector<size_t>& foot, double constantValue = 0, const std::wstring& name = L"");

/// Picks along the last axis of `reference`, or along `axis`. An index that is out of range gives zeros.
CNTK_API FunctionPtr GatherOp(const Variable& indices, const Variable& reference, const std::wstring& name = L"");
CNTK_API FunctionPtr GatherOp(const Variable& indices, const Variable& reference, const Axis& axis,
                              const std::wstring& name = L"");

/// Inserts `axis` for the classes. An index that is out of range gives zeros. The result is always stored dense.
CNTK_API FunctionPtr OneHotOp(const Variable& operand, size_t numClass, bool outputSparse, const Axis& axis,
                              const std::wstring& name = L"");

/// Two outputs: the largest elements along the first axis, or along `axis`, in falling order, and their indices.
CNTK_API FunctionPtr TopK(const Variable& operand, size_t k, const std::wstring& name = L"");
CNTK_API FunctionPtr TopK(const Variable& operand, size_t k, const Axis& axis, const std::wstring& name = L"");

namespace Internal
{
CNTK_API FunctionPtr Slice(const Variable& operand, const std::vector<Axis>& axis, const std::vector<int>& beginIndex,
                           const std::vector<int>& endIndex, const std::vector<int>& strides,
                           const std::wstring& name = L"");

/// The result has size 1 along `axes`, and the operand's axes in between.
CNTK_API FunctionPtr Unsqueeze(const Variable& operand, const std::vector<Axis>& axes, const std::wstring& name = L"");
} // namespace Internal
} // namespace CNTK
