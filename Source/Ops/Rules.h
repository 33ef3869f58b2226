// Helpers that the operators' shape rules and lowerings share.
#pragma once

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Operators.h"
#include "Ops/Registry.h"

namespace lockstep
{
using Operands = std::vector<Variable>;

// Attributes.

/// Makes a dictionary from alternating keys and values.
Dictionary AttributesOf(const auto&... keysAndValues)
{
    Dictionary attributes;
    attributes.Add(keysAndValues...);
    return attributes;
}

template <typename T>
std::vector<CNTK::DictionaryValue> ListValue(const std::vector<T>& items)
{
    return {items.begin(), items.end()};
}

template <typename T>
std::vector<T> ListAttribute(const OpUse& use, const wchar_t* key)
{
    const auto& values = use.Attribute<std::vector<CNTK::DictionaryValue>>(key);
    std::vector<T> items;
    items.reserve(values.size());
    for (const CNTK::DictionaryValue& value : values)
        items.push_back(value.Value<T>());
    return items;
}

/// Makes a scalar constant for the body of a block, in the element type of `like`.
Variable ScalarLike(const Variable& like, double value);

// Axes.

/// Like OpUse::AxisIndex, but the end axis is refused.
size_t ExistingAxis(const OpUse& use, const Axis& axis, size_t rank);

/// Like OpUse::AxisIndex, but the axis may lie beyond the rank.
size_t AnyAxis(const OpUse& use, const Axis& axis, size_t rank);

/// Rewrites negative static axes in the attributes `keys` as indices from the first axis. An attribute may be one axis
/// or a list of axes, and may be absent.
void CountAxesFromFirst(const OpUse& use, Dictionary& attributes, std::initializer_list<const wchar_t*> keys,
                        size_t rank);

// Shapes.

/// A dimension is open if its size is not known yet: it is either still to be inferred, or free.
constexpr bool IsOpen(size_t dimension)
{
    return dimension == NDShape::InferredDimension || dimension == NDShape::FreeDimension;
}

inline bool IsKnown(const NDShape& shape)
{
    return !shape.IsUnknown() && !shape.HasUnboundDimension();
}

/// Refuses a size from an attribute that is zero, or so large that sums of such sizes could overflow.
size_t UsableSize(const OpUse& use, size_t size, std::string_view what);

/// Appends dimensions of size 1 until the shape has `rank` axes.
NDShape WithRank(const NDShape& shape, size_t rank);

/// Returns the size to which the sizes `first` and `second` broadcast, and refuses sizes that do not fit.
size_t BroadcastSize(const OpUse& use, size_t axis, size_t first, size_t second);

/// Returns the shape to which the first `count` operands broadcast, and fills in their inferred dimensions.
NDShape BroadcastShapeOf(const OpUse& use, size_t count);

inline NDShape BroadcastShape(const OpUse& use)
{
    return BroadcastShapeOf(use, use.operands.size());
}

inline NDShape OperandShape(const OpUse& use)
{
    return use.Shape(0);
}

/// The Operator::adjust of an operator that has one result for the whole minibatch.
inline void DropDynamicAxes(const OpUse& /*use*/, size_t /*output*/, OutputTraits& traits)
{
    traits.dynamicAxes.clear();
}

// Lowering.

inline ir::Expr FirstInput(const Lowered& use)
{
    return use.inputs[0];
}

inline ir::Expr Literal(const Lowered& use, double value)
{
    return use.graph.Add({ir::Literal{value}, {}, use.result.Scalar()});
}

/// The numbers 0, 1, 2 and so on, running through all elements and rows of `type`.
inline ir::Expr Arange(const Lowered& use, const ir::Type& type)
{
    return use.graph.Add({ir::Iota{}, {}, type});
}

inline ir::Expr SumOfSample(ir::Expr x)
{
    return SumTo(x, x.GetType().WithDims({}));
}

inline ir::Expr SumOfAll(ir::Expr x)
{
    return SumTo(x, x.GetType().Scalar());
}

/// The number of rows of `x`, as a scalar.
ir::Expr RowsOf(ir::Expr x);

/// Evaluates to `value`, but is differentiated as if it were `surrogate`.
ir::Expr WithGradientOf(ir::Expr value, ir::Expr surrogate);

/// Reduces `x` to `type` as log(sum(exp(x))), without overflow.
ir::Expr LogSumTo(ir::Expr x, const ir::Type& type);

/// An argmax. For each element of `type`, it returns the entry of `indices` at the largest of the elements of `x` that
/// reduce to it. A NaN ties with the largest, and the smallest index wins a tie.
ir::Expr IndexOfLargest(ir::Expr x, ir::Expr indices, const ir::Type& type);

/// Adds the attributes of a random operator: the seed, which may be the next automatic one, and CNTK's offset.
Dictionary Seeded(Dictionary attributes, unsigned long seed);

/// The Operator::normalize of a random operator. It adds a seed if a model file was too old to have one.
void SupplySeed(const OpUse& use, Dictionary& attributes);

/// Uniform random numbers in [0, 1), with `dims` for each row of the result. Different streams are independent.
ir::Expr Uniform(const Lowered& use, const ir::Dims& dims, uint64_t stream = 0);

/// Exponentially distributed random numbers with a mean of 1. None of them is 0 or infinite.
ir::Expr Exponential(const Lowered& use, const ir::Dims& dims, uint64_t stream = 0);
} // namespace lockstep
