// Reshaping and transposing.
#include "Ops/Rules.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
// Returns the size that the open dimension of `wanted` needs for a total of `size` elements. The result is 1 if
// `wanted` fits without an open dimension, and 0 if it cannot fit.
size_t InferredSize(size_t size, const NDShape& wanted)
{
    for (const size_t dimension : wanted.Dimensions())
        if (!IsOpen(dimension))
            size = dimension != 0 && size % dimension == 0 ? size / dimension : 0;
    return size == 1 || wanted.HasUnboundDimension() ? size : 0;
}

NDShape ReshapeShape(const OpUse& use)
{
    const NDShape& shape = use.Shape(0);
    const size_t begin = use.AxisIndex(use.Attribute(L"beginAxis", Axis(0)), shape.Rank());
    const size_t end = use.AxisIndex(use.Attribute(L"endAxis", Axis::EndStaticAxis()), shape.Rank());
    if (begin > end)
        use.Refuse("the begin axis comes after the end axis");

    const NDShape replaced = shape.SubShape(begin, end);
    const auto& wanted = use.Attribute<NDShape>(L"newShape");
    size_t open = replaced.HasInferredDimension() ? NDShape::InferredDimension : NDShape::FreeDimension;
    if (IsKnown(replaced))
        open = InferredSize(replaced.TotalSize(), wanted);
    std::vector<size_t> dimensions = wanted.Dimensions();
    if (open == 0 || wanted.IsUnknown() || std::ranges::count_if(dimensions, IsOpen) > 1)
        use.Refuse(fmt::format("{} cannot become {}: the sizes must be equal, with at most one dimension inferred",
                               Describe(replaced), Describe(wanted)));
    std::ranges::replace_if(dimensions, IsOpen, open);
    return shape.SubShape(0, begin).AppendShape(dimensions).AppendShape(shape.SubShape(end));
}

NDShape SqueezeShape(const OpUse& use)
{
    std::vector<size_t> dimensions = use.Shape(0).Dimensions();
    if (!use.attributes.Contains(L"axisVec"))
    {
        // A free dimension is kept, even if the data gives it the size 1.
        const NDShape& declared = use.operands[0].Shape();
        for (size_t axis = dimensions.size(); axis-- > 0;)
            if (dimensions[axis] == 1 &&
                (declared.Rank() != use.Shape(0).Rank() || declared[axis] != NDShape::FreeDimension))
                dimensions.erase(dimensions.begin() + static_cast<ptrdiff_t>(axis));
        return dimensions;
    }
    for (const Axis& axis : ListAttribute<Axis>(use, L"axisVec"))
    {
        const size_t index = ExistingAxis(use, axis, dimensions.size());
        if (dimensions[index] != 1)
            use.Refuse(fmt::format("axis {} must have size 1, and be named only once", index));
        dimensions[index] = 0;
    }
    std::erase(dimensions, 0);
    return dimensions;
}

// For each axis of the result, the axis of the operand that it comes from.
std::vector<size_t> Permutation(const OpUse& use)
{
    const size_t rank = use.Shape(0).Rank();
    std::vector<size_t> order(rank);
    if (!use.attributes.Contains(L"axisVec"))
    {
        const size_t first = AnyAxis(use, use.Attribute<Axis>(L"axis1"), rank);
        const size_t second = AnyAxis(use, use.Attribute<Axis>(L"axis2"), rank);
        order.resize(std::max({rank, first + 1, second + 1}));
        std::iota(order.begin(), order.end(), size_t{0});
        std::swap(order[first], order[second]);
        return order;
    }
    const std::vector<Axis> axes = ListAttribute<Axis>(use, L"axisVec");
    order.resize(axes.size());
    std::ranges::transform(axes, order.begin(), [&](const Axis& axis) { return ExistingAxis(use, axis, rank); });
    if (order.size() != rank || std::unordered_set<size_t>(order.begin(), order.end()).size() != rank)
        use.Refuse("the permutation must name each axis once");
    return order;
}

NDShape TransposeShape(const OpUse& use)
{
    std::vector<size_t> dimensions = Permutation(use);
    const NDShape shape = WithRank(use.Shape(0), dimensions.size());
    for (size_t& dimension : dimensions)
        dimension = shape[dimension];
    return dimensions;
}

ir::Expr LowerTranspose(const Lowered& use)
{
    std::vector<size_t> order = Permutation(use);
    std::ranges::reverse(order);
    for (size_t& axis : order)
        axis = order.size() - 1 - axis;
    return Transposed(Reshaped(use.inputs[0], ir::PaddedToRank(use.inputs[0].GetDims(), order.size())), order);
}

const Definition reshape({.name = L"Reshape",
                          .outputShape = ReshapeShape,
                          .lower = FirstInput,
                          .normalize = [](const OpUse& use, Dictionary& attributes) {
                              CountAxesFromFirst(use, attributes, {L"beginAxis", L"endAxis"}, use.Shape(0).Rank());
                          }});

const Definition squeeze({.name = L"Squeeze", .outputShape = SqueezeShape, .lower = FirstInput});

const Definition transpose({.name = L"TransposeAxes",
                            .outputShape = TransposeShape,
                            .lower = LowerTranspose,
                            .normalize = [](const OpUse& use, Dictionary& attributes) {
                                CountAxesFromFirst(use, attributes, {L"axis1", L"axis2"}, use.Shape(0).Rank());
                            }});

// Turns `axis` into an index below `count`. A negative axis counts from the end, and the batch axis gives 0.
size_t AxisPosition(const char* opName, const Variable& operand, const Axis& axis, size_t count)
{
    if (operand.Shape().IsUnknown())
        ThrowInvalidArgument("{} of {}: the operand's rank must be known", opName, Describe(operand));
    const ptrdiff_t given = axis.IsBatchAxis() ? 0 : axis.StaticAxisIndex();
    const ptrdiff_t position = given < 0 ? given + static_cast<ptrdiff_t>(count) : given;
    if (position < 0 || std::cmp_greater_equal(position, count))
        ThrowInvalidArgument("{} of {}: there is no axis {}", opName, Describe(operand), given);
    return static_cast<size_t>(position);
}
} // namespace

FunctionPtr Reshape(const Variable& operand, const NDShape& replacementShape, const Axis& beginAxis,
                    const Axis& endAxis, const std::wstring& name)
{
    return Apply(L"Reshape", {operand},
                 AttributesOf(L"newShape", replacementShape, L"beginAxis", beginAxis, L"endAxis", endAxis), name);
}

FunctionPtr Flatten(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    const NDShape& shape = operand.Shape();
    const size_t split = axis == Axis(-1) ? shape.Rank() : AxisPosition("Flatten", operand, axis, shape.Rank() + 1);
    const auto sizeOf = [](const NDShape& part) {
        return IsKnown(part) ? part.TotalSize() : NDShape::InferredDimension;
    };
    const NDShape matrix{sizeOf(shape.SubShape(0, split)), sizeOf(shape.SubShape(split))};
    return ApplyBlock(L"Flatten", {operand}, AttributesOf(L"axis", Axis(static_cast<int>(split))), name,
                      [&](const Operands& x) { return Reshape(x[0], matrix, name); });
}

FunctionPtr Flatten(const Variable& operand, const std::wstring& name)
{
    return Flatten(operand, Axis(-1), name);
}

FunctionPtr Squeeze(const Variable& operand, const std::wstring& name)
{
    return Apply(L"Squeeze", {operand}, {}, name);
}

FunctionPtr Squeeze(const Variable& operand, const std::vector<Axis>& axis, const std::wstring& name)
{
    return Apply(L"Squeeze", {operand}, AttributesOf(L"axisVec", ListValue(axis)), name);
}

FunctionPtr ExpandDims(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    return ApplyBlock(L"ExpandDims", {operand}, {}, name,
                      [&](const Operands& x) { return Reshape(x[0], {1}, axis, axis); });
}

FunctionPtr Internal::Unsqueeze(const Variable& operand, const std::vector<Axis>& axes, const std::wstring& name)
{
    std::vector<size_t> dimensions(operand.Shape().Rank() + axes.size());
    for (const Axis& axis : axes)
        if (std::exchange(dimensions[AxisPosition("Unsqueeze", operand, axis, dimensions.size())], 1) != 0)
            ThrowInvalidArgument("Unsqueeze of {}: an axis is named twice", Describe(operand));
    for (const size_t dimension : operand.Shape().Dimensions())
        *std::ranges::find(dimensions, 0) = dimension;
    return ApplyBlock(L"Unsqueeze", {operand}, AttributesOf(L"axisVec", ListValue(axes)), name,
                      [&](const Operands& x) { return Reshape(x[0], dimensions); });
}

FunctionPtr TransposeAxes(const Variable& operand, const Axis& axis1, const Axis& axis2, const std::wstring& name)
{
    return Apply(L"TransposeAxes", {operand}, AttributesOf(L"axis1", axis1, L"axis2", axis2), name);
}

FunctionPtr Transpose(const Variable& operand, const std::vector<Axis>& permutation, const std::wstring& name)
{
    return Apply(L"TransposeAxes", {operand}, AttributesOf(L"axisVec", ListValue(permutation)), name);
}

FunctionPtr Transpose(const Variable& operand, const std::wstring& name)
{
    if (operand.Shape().Rank() != 2)
        ThrowInvalidArgument("Transpose of {}: the operand must be a matrix, unless a permutation is given",
                             Describe(operand));
    return TransposeAxes(operand, Axis(0), Axis(1), name);
}
} // namespace CNTK
