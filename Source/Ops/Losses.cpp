// Softmax, losses and metrics.
#include "Base/Errors.h"
#include "Lockstep/Operators.h"
#include "Ops/Broadcasting.h"

#include <cmath>

using namespace lockstep;

namespace CNTK
{
namespace
{
// The first operand's shape, with 1 for each axis that the classes lie along.
NDShape WithoutClasses(const OpUse& use)
{
    NDShape shape = use.Shape(0);
    const Axis axis = use.attributes.GetOrElse(L"axis", Axis::AllStaticAxes());
    if (axis == Axis::AllStaticAxes())
        return {};
    const size_t index = use.AxisIndex(axis, shape.Rank());
    if (index == shape.Rank())
        use.Refuse(fmt::format("the operand has no axis {}", index));
    shape[index] = 1;
    return shape;
}

ir::Type PerClassification(const Lowered& use, ir::Expr x)
{
    return x.GetType().WithDims(DimsOf(WithoutClasses(use)));
}

ir::Expr LargestScore(const Lowered& use)
{
    return Detached(Reduced(ir::ReduceOp::Max, use.inputs[0], PerClassification(use, use.inputs[0])));
}

// Subtracting the largest score keeps exp from overflowing.
ir::Expr ShiftedPowers(const Lowered& use)
{
    return ir::Map(ElementOp::Exp, {use.inputs[0] - LargestScore(use)});
}

ir::Expr SumOverClasses(const Lowered& use, ir::Expr x)
{
    return SumTo(x, PerClassification(use, x));
}

NDShape SoftmaxShape(const OpUse& use)
{
    WithoutClasses(use);
    return OperandShape(use);
}

ir::Expr LowerSoftmax(const Lowered& use)
{
    const ir::Expr powers = ShiftedPowers(use);
    return powers / SumOverClasses(use, powers);
}

NDShape CrossEntropyShape(const OpUse& use)
{
    const NDShape common = BroadcastShape(use);
    if (!common.HasInferredDimension() &&
        (use.Shape(0).TotalSize() != common.TotalSize() || use.Shape(1).TotalSize() != common.TotalSize()))
        use.Refuse("the prediction and the labels must have the same shape");
    return WithoutClasses(use);
}

ir::Expr Labels(const Lowered& use)
{
    return Reshaped(use.inputs[1], use.inputs[0].GetDims());
}

ir::Expr LowerCrossEntropy(const Lowered& use)
{
    const ir::Expr logSum = ir::Map(ElementOp::Log, {SumOverClasses(use, ShiftedPowers(use))});
    return logSum + (LargestScore(use) - SumOverClasses(use, Labels(use) * use.inputs[0]));
}

bool IsAlongFirstAxis(const OpUse& use)
{
    return use.Attribute<Axis>(L"axis") == Axis(0);
}

NDShape ClassificationErrorShape(const OpUse& use)
{
    const NDShape perClassification = CrossEntropyShape(use);
    return IsAlongFirstAxis(use) ? perClassification : NDShape();
}

ir::Expr LowerClassificationError(const Lowered& use)
{
    const ir::Expr scores = use.inputs[0];
    const ir::Expr one = Number(scores, 1);
    const ir::Type perClassification = PerClassification(use, scores);
    const ir::Expr isLargest = ir::Map(ElementOp::Equal, {scores, LargestScore(use)});
    if (IsAlongFirstAxis(use))
    {
        // Of several equal scores, the first is the answer.
        const ir::Expr earliness =
            -scores.graph->Add({ir::Iota{}, {}, scores.GetType().Scalar().WithDims({scores.GetDims().back()})});
        const ir::Expr candidates = ir::Map(ElementOp::Select, {isLargest, earliness, Number(scores, -HUGE_VAL)});
        const ir::Expr isAnswer =
            ir::Map(ElementOp::Equal, {earliness, Reduced(ir::ReduceOp::Max, candidates, perClassification)});
        return one - SumOverClasses(use, Labels(use) * isAnswer);
    }

    // Along another axis, CNTK counts a tie as an error, and gives the mean over the sample.
    const ir::Expr mismatches = SumOverClasses(use, one - ir::Map(ElementOp::Equal, {Labels(use), isLargest}));
    const ir::Expr errors = SumTo(ir::Map(ElementOp::GreaterEqual, {mismatches, one}), use.result);
    return errors / Number(scores, static_cast<double>(perClassification.RowSize()));
}

NDShape SquaredErrorShape(const OpUse& use)
{
    BroadcastShape(use);
    return {};
}

ir::Expr LowerSquaredError(const Lowered& use)
{
    const ir::Expr difference = use.inputs[0] - use.inputs[1];
    return SumTo(difference * difference, use.result);
}

Dictionary Along(const Axis& axis)
{
    Dictionary attributes;
    attributes.Add(L"axis", axis);
    return attributes;
}

const Definition softmax({OpCode::Softmax, {1}, SoftmaxShape, LowerSoftmax});
} // namespace

FunctionPtr Softmax(const Variable& operand, const std::wstring& name)
{
    return Apply(OpCode::Softmax, {operand}, {}, name);
}

FunctionPtr Softmax(const Variable& operand, const Axis& axis, const std::wstring& name)
{
    return Apply(OpCode::Softmax, {operand}, Along(axis), name);
}

FunctionPtr SquaredError(const Variable& prediction, const Variable& targets, const std::wstring& name)
{
    static const Definition op({OpCode::SquaredError, {2}, SquaredErrorShape, LowerSquaredError});
    return Apply(OpCode::SquaredError, {prediction, targets}, {}, name);
}

FunctionPtr CrossEntropyWithSoftmax(const Variable& prediction, const Variable& labels, const Axis& axis,
                                    const std::wstring& name)
{
    static const Definition op({OpCode::CrossEntropyWithSoftmax, {2}, CrossEntropyShape, LowerCrossEntropy});
    return Apply(OpCode::CrossEntropyWithSoftmax, {prediction, labels}, Along(axis), name);
}

FunctionPtr ClassificationError(const Variable& prediction, const Variable& labels, size_t topN, const Axis& axis,
                                const std::wstring& name)
{
    if (topN == 0)
        ThrowInvalidArgument("ClassificationError: topN must be at least 1");
    if (topN > 1)
        ThrowNotSupportedYet("ClassificationError with a topN above 1");
    static const Definition op({OpCode::ClassificationError, {2}, ClassificationErrorShape, LowerClassificationError});
    return Apply(OpCode::ClassificationError, {prediction, labels}, Along(axis), name);
}
} // namespace CNTK
