#include "Base/Text.h"
#include "Graph/Operator.h"
#include "Lockstep/Operators.h"

#include <fmt/core.h>

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
NDShape ReshapeShape(const OpUse& use)
{
    const NDShape& shape = use.Shape(0);
    if (shape.HasInferredDimension())
        return shape;
    const size_t begin = use.AxisIndex(use.Attribute<Axis>(L"beginAxis"), shape.Rank());
    const size_t end = use.AxisIndex(use.Attribute<Axis>(L"endAxis"), shape.Rank());
    if (begin > end)
        use.Refuse("the begin axis comes after the end axis");

    const NDShape replaced = shape.SubShape(begin, end);
    const auto& wanted = use.Attribute<NDShape>(L"newShape");
    std::vector<size_t> dimensions = wanted.Dimensions();
    if (const auto open = std::ranges::find(dimensions, NDShape::InferredDimension); open != dimensions.end())
    {
        *open = 1;
        *open = replaced.TotalSize() / std::max<size_t>(ir::Product(dimensions), 1);
    }
    const NDShape replacement(dimensions);
    if (replacement.HasUnboundDimension() || replacement.TotalSize() != replaced.TotalSize())
        use.Refuse(fmt::format("{} cannot become {}: the sizes must be equal, with at most one dimension inferred",
                               Describe(replaced), Describe(wanted)));
    return shape.SubShape(0, begin).AppendShape(replacement).AppendShape(shape.SubShape(end));
}
} // namespace

FunctionPtr Reshape(const Variable& operand, const NDShape& replacementShape, const Axis& beginAxis,
                    const Axis& endAxis, const std::wstring& name)
{
    static const Definition op({OpCode::Reshape, {1}, ReshapeShape, [](const Lowered& use) { return use.inputs[0]; }});
    Dictionary attributes;
    attributes.Add(L"newShape", replacementShape, L"beginAxis", beginAxis, L"endAxis", endAxis);
    return Apply(OpCode::Reshape, {operand}, std::move(attributes), name);
}
} // namespace CNTK
