#include "Ops/Rules.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
// The type of a reduction over one sample. The primitives in this file work on whole samples, whatever their attributes
// say. For a value without dynamic axes, CNTK treats each column as a sample.
ir::Type PerSample(ir::Expr scores)
{
    ir::Dims dims = scores.GetType().HasRows() ? ir::Dims() : scores.GetDims();
    if (!dims.empty())
        dims.back() = 1;
    return scores.GetType().WithDims(dims);
}

// Subtracting the largest score keeps exp from overflowing.
ir::Expr Shifted(ir::Expr scores)
{
    return scores - Detached(Reduced(ir::ReduceOp::Max, scores, PerSample(scores)));
}

ir::Expr LowerSoftmax(const Lowered& use)
{
    const ir::Expr powers = ir::Map(ElementOp::Exp, {Shifted(use.inputs[0])});
    return powers / SumTo(powers, PerSample(powers));
}

ir::Expr LowerLogSoftmax(const Lowered& use)
{
    const ir::Expr scores = Shifted(use.inputs[0]);
    return scores - ir::Map(ElementOp::Log, {SumTo(ir::Map(ElementOp::Exp, {scores}), PerSample(scores))});
}

// Gives 1 at the first of the largest scores, unless that score is NaN, and 0 elsewhere.
ir::Expr LowerHardmax(const Lowered& use)
{
    const ir::Expr scores = use.inputs[0];
    const ir::Expr indices = Arange(use, use.result.Scalar().WithDims(scores.GetDims()));
    return IsEqual(indices, IndexOfLargest(scores, indices, PerSample(scores))) * IsEqual(scores, scores);
}

// The primitive LogSoftmax occurs only in model files, since the public function makes a block.
const Definition softmax({.name = L"Softmax", .outputShape = OperandShape, .lower = LowerSoftmax});
const Definition logSoftmax({.name = L"LogSoftmax", .outputShape = OperandShape, .lower = LowerLogSoftmax});
const Definition hardmax({.name = L"Hardmax", .outputShape = OperandShape, .lower = LowerHardmax});
} // namespace

FunctionPtr Hardmax(const Variable& operand, const std::wstring& name)
{
    return Apply(L"Hardmax", {operand}, {}, name);
}

FunctionPtr Softmax(const Variable& operand, const std::wstring& name)
{
    return Apply(L"Softmax", {operand}, {}, name);
}

FunctionPtr Softmax(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    const bool isVector = !operand.Shape().IsUnknown() && operand.Shape().Rank() == 1;
    if (axis == Axis::AllStaticAxes() || (isVector && axis == Axis(0)))
        return Apply(L"Softmax", {operand}, AttributesOf(L"axis", axis), name);
    if (!axis.IsStaticAxis())
        ThrowInvalidArgument("Softmax of {}: {} is not a static axis", Describe(operand), Describe(axis));
    return ApplyBlock(L"Softmax", {operand}, AttributesOf(L"axis", axis), name, [&](const Operands& x) {
        const Variable powers = Exp(x[0] - ReduceMax(x[0], axis));
        return ElementDivide(powers, ReduceSum(powers, axis));
    });
}

FunctionPtr LogSoftmax(const Variable& operand, const std::wstring& name)
{
    return LogSoftmax(operand, Axis(0), name);
}

FunctionPtr LogSoftmax(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    return ApplyBlock(L"LogSoftmax", {operand}, AttributesOf(L"axis", axis), name, [&](const Operands& x) {
        const Variable largest = ReduceMax(x[0], axis);
        return x[0] - largest - Log(ReduceSum(Exp(x[0] - largest), axis));
    });
}
} // namespace CNTK
