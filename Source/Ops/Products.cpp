#include "Base/Errors.h"
#include "Graph/Operator.h"
#include "Lockstep/Operators.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
// Fills in the inferred dimensions of `left`, and those of the right operand.
NDShape Contract(const OpUse& use, NDShape& left, int uncontractedRank)
{
    NDShape right = use.Shape(1);
    const size_t outputRank = use.Attribute<size_t>(L"outputRank");
    if (outputRank == 0 || outputRank > left.Rank())
        use.Refuse(fmt::format("the output rank is {}, but must be from 1 to the left operand's rank", outputRank));
    if (uncontractedRank >= 0 && left[left.Rank() - 1] == NDShape::InferredDimension)
        while (left.Rank() - outputRank + static_cast<size_t>(uncontractedRank) < right.Rank())
            left = left.AppendShape({NDShape::InferredDimension});

    const size_t contractedRank = left.Rank() - outputRank;
    if (contractedRank > right.Rank())
        use.Refuse(fmt::format("the right operand needs at least {} axes to contract", contractedRank));
    for (size_t axis = 0; axis < contractedRank; ++axis)
    {
        size_t& ofLeft = left[outputRank + axis];
        if (ofLeft == NDShape::InferredDimension)
            ofLeft = right[axis];
        if (right[axis] == NDShape::InferredDimension)
            right[axis] = ofLeft;
        if (ofLeft != right[axis])
            use.Refuse(fmt::format("the left operand expects {} on axis {} of the right operand, which has {}", ofLeft,
                                   axis, right[axis]));
    }
    use.Infer(1, right);
    return left.SubShape(0, outputRank).AppendShape(right.SubShape(contractedRank));
}

NDShape TimesShape(const OpUse& use)
{
    NDShape left = use.Shape(0);
    NDShape result = Contract(use, left, use.Attribute<int>(L"inferInputRankToMap"));
    use.Infer(0, left);
    return result;
}

NDShape TransposeTimesShape(const OpUse& use)
{
    const NDShape& given = use.Shape(0);
    if (given.Rank() > 2 || use.Attribute<size_t>(L"outputRank") != 1)
        use.Refuse("the left operand must be a vector or a matrix, and the output rank must be 1");
    const NDShape matrix = given.AppendShape({1, 1});
    NDShape transposed{matrix[1], matrix[0]};
    NDShape result = Contract(use, transposed, TimesNoInferredInputRank);
    use.Infer(0, NDShape{transposed[1], transposed[0]}.SubShape(0, given.Rank()));
    return result;
}

// In row-major terms the operands swap places, which puts the minibatch on the left, where its rows stack up.
ir::Expr LowerProduct(const Lowered& use, size_t outputs, bool transposed)
{
    const size_t inner = use.Shape(0).TotalSize() / outputs;
    const ir::Expr left = Reshaped(use.inputs[0], transposed ? ir::Dims{outputs, inner} : ir::Dims{inner, outputs});
    const ir::Expr right = Reshaped(use.inputs[1], {use.Shape(1).TotalSize() / inner, inner});
    return MatrixProduct(right, left, {.transposeB = transposed});
}

ir::Expr LowerTimes(const Lowered& use)
{
    return LowerProduct(use, use.Shape(0).SubShape(0, use.Attribute<size_t>(L"outputRank")).TotalSize(), false);
}

ir::Expr LowerTransposeTimes(const Lowered& use)
{
    return LowerProduct(use, use.result.dims.back(), true);
}
} // namespace

FunctionPtr Times(const Variable& leftOperand, const Variable& rightOperand, size_t outputRank, int inferInputRankToMap,
                  const std::wstring& name)
{
    if (inferInputRankToMap == TimesReduceSequenceAxisWithoutInferredInputRank)
        ThrowNotSupportedYet("a Times that reduces the sequence axis");
    static const Definition op({OpCode::Times, {2}, TimesShape, LowerTimes});
    Dictionary attributes;
    attributes.Add(L"outputRank", outputRank, L"inferInputRankToMap", inferInputRankToMap);
    return Apply(OpCode::Times, {leftOperand, rightOperand}, std::move(attributes), name);
}

FunctionPtr TransposeTimes(const Variable& leftOperand, const Variable& rightOperand, size_t outputRank,
                           const std::wstring& name)
{
    static const Definition op({OpCode::TransposeTimes, {2}, TransposeTimesShape, LowerTransposeTimes});
    Dictionary attributes;
    attributes.Add(L"outputRank", outputRank);
    return Apply(OpCode::TransposeTimes, {leftOperand, rightOperand}, std::move(attributes), name);
}
} // namespace CNTK
