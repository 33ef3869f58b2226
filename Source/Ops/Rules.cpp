#include "Ops/Rules.h"

#include <algorithm>
#include <cmath>

namespace lockstep
{
using CNTK::DictionaryValue;

Variable ScalarLike(const Variable& like, double value)
{
    // A constant is converted to the type of the other operands, so a double will do if the type of `like` is unknown.
    return CNTK::Constant::Scalar(like.GetDataType() == DataType::Float ? DataType::Float : DataType::Double, value);
}

size_t ExistingAxis(const OpUse& use, const Axis& axis, size_t rank)
{
    const size_t index = use.AxisIndex(axis, rank);
    if (index == rank)
        use.Refuse(fmt::format("there is no axis {}", index));
    return index;
}

size_t AnyAxis(const OpUse& use, const Axis& axis, size_t rank)
{
    constexpr size_t highestNewAxis = 32;
    const bool countsFromFirst = axis.IsStaticAxis() && axis != Axis::EndStaticAxis() && axis.StaticAxisIndex() >= 0;
    return use.AxisIndex(axis, countsFromFirst ? std::max(rank, highestNewAxis) : rank);
}

void CountAxesFromFirst(const OpUse& use, Dictionary& attributes, std::initializer_list<const wchar_t*> keys,
                        size_t rank)
{
    const auto normalize = [&](DictionaryValue& value) {
        if (const auto& axis = value.Value<Axis>(); axis.IsStaticAxis())
            value = Axis(static_cast<int>(AnyAxis(use, axis, rank)));
    };
    for (const wchar_t* key : keys)
    {
        if (!attributes.Contains(key))
            continue;
        if (DictionaryValue& value = attributes[key]; value.ValueType() == DictionaryValue::Type::Vector)
            std::ranges::for_each(value.Value<std::vector<DictionaryValue>>(), normalize);
        else
            normalize(value);
    }
}

size_t UsableSize(const OpUse& use, size_t size, std::string_view what)
{
    constexpr size_t largest = size_t{1} << 48;
    if (size == 0 || size > largest)
        use.Refuse(fmt::format("{} is {}, but must be from 1 to 2^48", what, size));
    return size;
}

NDShape WithRank(const NDShape& shape, size_t rank)
{
    return shape.AppendShape(NDShape(rank - std::min(rank, shape.Rank()), 1));
}

size_t BroadcastSize(const OpUse& use, size_t axis, size_t first, size_t second)
{
    if (first == 1 || second == 1)
        return first == 1 ? second : first;
    if (first != second && !IsOpen(first) && !IsOpen(second))
        use.Refuse(
            fmt::format("axis {} has the sizes {} and {}, which must be equal unless one is 1", axis, first, second));
    return std::min(first, second); // Known sizes sort before FreeDimension, which sorts before InferredDimension.
}

NDShape BroadcastShapeOf(const OpUse& use, size_t count)
{
    // An operand without dynamic axes takes its inferred sizes from the other operands, even if their size is 1. An
    // operand with dynamic axes does not, because its data may turn out to have any size.
    const auto waitsForOthers = [&](size_t operand, size_t axis) {
        return use.Shape(operand)[axis] == NDShape::InferredDimension && use.operands[operand].DynamicAxes().empty();
    };
    size_t rank = 0;
    for (size_t operand = 0; operand < count; ++operand)
        rank = std::max(rank, use.Shape(operand).Rank());

    NDShape result(rank);
    for (size_t axis = 0; axis < rank; ++axis)
    {
        std::optional<size_t> size;
        for (size_t operand = 0; operand < count; ++operand)
            if (axis < use.Shape(operand).Rank() && !waitsForOthers(operand, axis))
                size = BroadcastSize(use, axis, size.value_or(1), use.Shape(operand)[axis]);
        result[axis] = size.value_or(NDShape::InferredDimension);

        for (size_t operand = 0; operand < count; ++operand)
        {
            if (axis >= use.Shape(operand).Rank() || !waitsForOthers(operand, axis))
                continue;
            if (result[axis] == NDShape::FreeDimension)
                use.Refuse(fmt::format("axis {} cannot be inferred from a free dimension: give its size", axis));
            NDShape inferred = use.Shape(operand);
            inferred[axis] = result[axis];
            use.Infer(operand, inferred);
        }
    }
    return result;
}

ir::Expr RowsOf(ir::Expr x)
{
    return SumOfAll(Broadcast(Number(x, 1), x.GetType().WithDims({})));
}

ir::Expr WithGradientOf(ir::Expr value, ir::Expr surrogate)
{
    return Detached(value) + (surrogate - Detached(surrogate));
}

ir::Expr LogSumTo(ir::Expr x, const ir::Type& type)
{
    const ir::Expr largest = Detached(Reduced(ir::ReduceOp::Max, x, type));
    return ir::Map(ElementOp::Log, {SumTo(ir::Map(ElementOp::Exp, {x - largest}), type)}) + largest;
}

ir::Expr IndexOfLargest(ir::Expr x, ir::Expr indices, const ir::Type& type)
{
    const ir::Expr isSmaller = IsLess(x, Reduced(ir::ReduceOp::Max, x, type));
    return Number(x, 0) - Reduced(ir::ReduceOp::Max, Selected(isSmaller, Number(x, -HUGE_VAL), -indices), type);
}
} // namespace lockstep
