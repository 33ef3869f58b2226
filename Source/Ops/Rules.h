// What the operators' definitions share.
#pragma once

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Operators.h"
#include "Ops/Registry.h"

namespace lockstep
{
using Operands = std::vector<Variable>;

// Attributes.

/// From keys and values in turn.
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

/// A constant for the body of a block, in the element type of `like`.
Variable ScalarLike(const Variable& like, double value);

// Axes.

/// Like OpUse::AxisIndex, but the end axis is refused.
size_t ExistingAxis(const OpUse& use, const Axis& axis, size_t rank);

/// Like OpUse::AxisIndex, but the axis may lie beyond the rank.
size_t AnyAxis(const OpUse& use, const Axis& axis, size_t rank);

/// Makes those of the attributes that exist, and that are static axes or lists of them, count from the first axis.
void CountAxesFromFirst(const OpUse& use, Dictionary& attributes, std::initializer_list<const wchar_t*> keys,
                        size_t rank);

// Shapes.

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

/// With trailing ones up to `rank`.
NDShape WithRank(const NDShape& shape, size_t rank);

/// The size to which an axis of both sizes broadcasts.
size_t BroadcastSize(const OpUse& use, size_t axis, size_t first, size_t second);

/// The shape to which the first `count` operands broadcast. It fills in their inferred dimensions.
NDShape BroadcastShapeOf(const OpUse& use, size_t count);

inline NDShape BroadcastShape(const OpUse& use)
{
    return BroadcastShapeOf(use, use.operands.size());
}

inline NDShape OperandShape(const OpUse& use)
{
    return use.Shape(0);
}

/// For an operator with one result for the whole minibatch.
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

/// 0, 1, 2, ... through all elements and rows of `type`.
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

/// `value`, with the gradient of `surrogate`.
ir::Expr WithGradientOf(ir::Expr value, ir::Expr surrogate);

/// log(sum(exp(x))), without overflow.
ir::Expr LogSumTo(ir::Expr x, const ir::Type& type);

/// Of the elements that reduce to one of `type`, the least of the `places` of the largest, or of NaN.
ir::Expr IndexOfLargest(ir::Expr x, ir::Expr indices, const ir::Type& type);
} // namespace lockstep
