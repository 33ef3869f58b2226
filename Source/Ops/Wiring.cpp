// Operators that only pass a value on: to another name, into a parameter, or to and from the batch axis.
#include "Ops/Wiring.h"

#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
constexpr const wchar_t* RankTermAttribute = L"lockstep_rank_term";

ir::Expr LowerAlias(const Lowered& use)
{
    const ir::Expr x = use.inputs[0];
    return use.Attribute(RankTermAttribute, false) && !x.GetType().HasRows() ? use.context.OwnTerm(x) : x;
}

const Definition alias({.name = L"NoOp", .outputShape = OperandShape, .lower = LowerAlias});

NDShape AssignShape(const OpUse& use)
{
    if (!IsStored(use.operands[0]) && !use.operands[0].IsPlaceholder())
        use.Refuse("the target must be a parameter or a constant");
    if (!use.operands[0].DynamicAxes().empty() || !use.operands[1].DynamicAxes().empty())
        use.Refuse("the value cannot have dynamic axes: reduce over them first");
    if (use.Shape(0).HasInferredDimension() && use.Shape(0).Rank() == use.Shape(1).Rank())
        use.Infer(0, use.Shape(1));
    if (!use.Shape(1).HasUnboundDimension() && !HaveSameExtents(use.Shape(0), use.Shape(1)))
        use.Refuse("the shapes must be the same");
    return use.Shape(1);
}

ir::Expr LowerAssign(const Lowered& use)
{
    use.context.AssignLater(use.operands[0], use.inputs[1]);
    return use.inputs[1];
}

const Definition assign(
    {.name = L"Assign", .operands = {2}, .outputShape = AssignShape, .lower = LowerAssign, .assigns = true});

NDShape ToBatchShape(const OpUse& use)
{
    if (!use.operands[0].DynamicAxes().empty() || use.Shape(0).Rank() == 0)
        use.Refuse("the operand needs a static axis, and cannot have a dynamic one");
    return use.Shape(0).SubShape(0, use.Shape(0).Rank() - 1);
}

ir::Expr LowerToBatch(const Lowered& use)
{
    const size_t layout = use.context.BatchLayout(use.Shape(0).Dimensions().back());
    return Regrouped(use.inputs[0], {use.result.element, use.result.dims, layout});
}

const Definition toBatch({
    .name = L"ToBatchAxis",
    .outputShape = ToBatchShape,
    .lower = LowerToBatch,
    .adjust = [](const OpUse& /*use*/, size_t /*output*/,
                 OutputTraits& traits) { traits.dynamicAxes = {Axis::DefaultBatchAxis()}; },
    .fixesBatchSize = true,
});

NDShape UnpackBatchShape(const OpUse& use)
{
    if (use.operands[0].DynamicAxes() != std::vector{Axis::DefaultBatchAxis()})
        use.Refuse("the operand needs a batch axis, and cannot have a sequence axis");
    return use.Shape(0).AppendShape({NDShape::FreeDimension});
}

const Definition unpackBatch({
    .name = L"UnpackBatchAxis",
    .outputShape = UnpackBatchShape,
    .lower = [](const Lowered& use) { return Regrouped(use.inputs[0], use.result); },
    .adjust = DropDynamicAxes,
    .fixesBatchSize = true,
    .lastDimension = [](LoweringContext& context, size_t layout) { return context.RowCount(layout); },
});
} // namespace

FunctionPtr Alias(const Variable& operand, const std::wstring& name)
{
    return Apply(L"NoOp", {operand}, {}, name);
}

FunctionPtr Assign(const Variable& ref, const Variable& operand, const std::wstring& name)
{
    return Apply(L"Assign", {ref, operand}, {}, name);
}

FunctionPtr ToBatch(const Variable& operand, const std::wstring& name)
{
    return Apply(L"ToBatchAxis", {operand}, {}, name);
}

FunctionPtr UnpackBatch(const Variable& operand, const std::wstring& name)
{
    return Apply(L"UnpackBatchAxis", {operand}, {}, name);
}
} // namespace CNTK

FunctionPtr lockstep::RankTerm(const Variable& operand)
{
    return Apply(L"NoOp", {operand}, AttributesOf(CNTK::RankTermAttribute, true), L"");
}
