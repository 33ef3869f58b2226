// Operators that take or return indices: gather, one-hot and top-k.
#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
NDShape GatherShape(const OpUse& use)
{
    const NDShape& table = use.Shape(1);
    if (table.Rank() == 0)
        use.Refuse("the second operand needs an axis to pick along");
    return table.SubShape(0, table.Rank() - 1).AppendShape(use.Shape(0));
}

ir::Expr LowerGather(const Lowered& use)
{
    const ir::Expr indices = use.inputs[0];
    const ir::Expr table = use.inputs[1];
    const size_t entries = table.GetDims().front();
    return Gathered(Reshaped(table, {1, entries, table.GetType().RowSize() / entries}),
                    Reshaped(indices, {1, indices.GetType().RowSize()}));
}

size_t ClassAxis(const OpUse& use)
{
    return ExistingAxis(use, use.Attribute<Axis>(L"onehotAxis"), use.Shape(0).Rank() + 1);
}

NDShape WithClasses(const OpUse& use, size_t classes)
{
    const size_t axis = ClassAxis(use);
    return use.Shape(0).SubShape(0, axis).AppendShape({classes}).AppendShape(use.Shape(0).SubShape(axis));
}

NDShape OneHotShape(const OpUse& use)
{
    return WithClasses(use, UsableSize(use, use.Attribute<size_t>(L"numClass"), "the number of classes"));
}

ir::Expr LowerOneHot(const Lowered& use)
{
    const ir::Expr indices = ir::Map(ElementOp::Floor, {Reshaped(use.inputs[0], DimsOf(WithClasses(use, 1)))});
    const ir::Expr dense =
        IsEqual(indices, Coordinates(use.graph, use.result, use.result.dims.size() - 1 - ClassAxis(use)));
    if (ClassAxis(use) == 0)
        use.context.Sparse().AddOneHot(dense, use.inputs[0]);
    return dense;
}

NDShape TopKShape(const OpUse& use)
{
    NDShape shape = use.Shape(0);
    const size_t count = UsableSize(use, use.Attribute<size_t>(L"numItems"), "k");
    if (const size_t size = WithRank(shape, 1)[0]; count > size)
        use.Refuse(fmt::format("k is {}, but the axis has only {} elements", count, size));
    if (shape.Rank() != 0)
        shape[0] = count;
    return shape;
}

ir::Expr LowerTopK(const Lowered& use)
{
    const size_t length = WithRank(use.Shape(0), 1)[0];
    const size_t lists = use.Shape(0).TotalSize() / length;
    const ir::Expr indices =
        PlacesOfLargest(Reshaped(use.inputs[0], {lists, length}), use.Attribute<size_t>(L"numItems"));
    return use.output == 0 ? Gathered(Reshaped(use.inputs[0], {lists, length, 1}), indices)
                           : Converted(indices, use.result.element);
}

const Definition gather({.name = L"Gather",
                         .operands = {2},
                         .outputShape = GatherShape,
                         .lower = LowerGather,
                         .picksByIndex = true,
                         .swapsOperandsInPython = true});
const Definition gatherAlongAxis(BlockOperator{.name = L"GatherOp", .swapsOperandsInPython = true});

const Definition oneHot({.name = L"OneHotOp",
                         .outputShape = OneHotShape,
                         .lower = LowerOneHot,
                         .normalize =
                             [](const OpUse& use, Dictionary& attributes) {
                                 CountAxesFromFirst(use, attributes, {L"onehotAxis"}, use.Shape(0).Rank() + 1);
                             },
                         .picksByIndex = true});

const Definition topK({.name = L"TopK",
                       .outputShape = TopKShape,
                       .lower = LowerTopK,
                       .adjust =
                           [](const OpUse& /*use*/, size_t output, OutputTraits& traits) {
                               traits.needsGradient = traits.needsGradient && output == 0;
                           },
                       .outputs = 2,
                       .secondOutputSuffix = L"_TopKIndexMask"});
} // namespace

FunctionPtr GatherOp(const Variable& indices, const Variable& reference, const std::wstring& name)
{
    return Apply(L"Gather", {indices, reference}, {}, name);
}

FunctionPtr GatherOp(const Variable& indices, const Variable& reference, const Axis& axis, const std::wstring& name)
{
    const Axis last(-1);
    if (axis == last)
        return Apply(L"Gather", {indices, reference}, AttributesOf(L"axis", axis), name);
    return ApplyBlock(L"GatherOp", {indices, reference}, AttributesOf(L"axis", axis), name, [&](const Operands& x) {
        return TransposeAxes(GatherOp(x[0], TransposeAxes(x[1], last, axis), name + L"_inner"), last, axis);
    });
}

FunctionPtr OneHotOp(const Variable& operand, size_t numClass, bool outputSparse, const Axis& axis,
                     const std::wstring& name)
{
    return Apply(L"OneHotOp", {operand},
                 AttributesOf(L"numClass", numClass, L"oneHotOutputSparse", outputSparse, L"onehotAxis", axis), name);
}

FunctionPtr TopK(const Variable& operand, size_t k, const std::wstring& name)
{
    return Apply(L"TopK", {operand}, AttributesOf(L"axis", Axis(0), L"numItems", k), name);
}

FunctionPtr TopK(const Variable& operand, size_t k, const Axis& axis, const std::wstring& name)
{
    const Axis first(0);
    if (axis == first)
        return TopK(operand, k, name);
    return ApplyBlock(L"TopK", {operand}, AttributesOf(L"axis", axis, L"numItems", k), name, [&](const Operands& x) {
        const std::vector<Variable> top = TopK(TransposeAxes(x[0], first, axis), k, name)->Outputs();
        return Combine({TransposeAxes(top[0], first, axis), TransposeAxes(top[1], first, axis)});
    });
}
} // namespace CNTK
