// Criteria that align two sequences: CTC and the edit distance. Each gives one number for the whole minibatch.
#include "Ops/Sequences/Sequences.h"

#include <cmath>

using namespace lockstep;

namespace CNTK
{
namespace
{
NDShape AlignmentShape(const OpUse& use)
{
    for (const size_t operand : {0U, 1U})
    {
        if (use.operands[operand].DynamicAxes().empty())
            use.Refuse("both operands need dynamic axes");
        if (use.Shape(operand).HasInferredDimension() && use.Shape(operand).Rank() == use.Shape(1 - operand).Rank() &&
            IsKnown(use.Shape(1 - operand)))
            use.Infer(operand, use.Shape(1 - operand));
    }
    if (IsKnown(use.Shape(0)) && IsKnown(use.Shape(1)) && use.Shape(0).TotalSize() != use.Shape(1).TotalSize())
        use.Refuse("both operands must have an element for each token");
    return {};
}

ir::Expr Flattened(ir::Expr x)
{
    return Reshaped(x, {x.GetType().RowSize()});
}

// The token of each step, which is the index of its largest element.
ir::Expr TokensOf(ir::Expr operand)
{
    const ir::Expr x = Detached(Flattened(operand));
    return Converted(IndexOfLargest(x, Coordinates(*x.graph, x.GetType(), 0), x.GetType().WithDims({})),
                     DataType::Double);
}

ir::Expr Aligned(const Lowered& use, const ir::Alignment& alignment, ir::Expr first, ir::Expr second)
{
    using Kind = ir::RowTable::Kind;
    const size_t steps = first.GetType().layout;
    const size_t batch = use.context.Layouts().BatchOf(steps);
    const ir::Type type = std::holds_alternative<ir::Alignment::Ctc>(alignment.criterion)
                              ? first.GetType().WithDims({first.GetType().RowSize() + 1})
                              : ir::Type{use.result.element, {}, batch};
    return Detached(use.graph.Add({alignment,
                                   {first.id, second.id, TableOf(use.graph, batch, {Kind::Length, steps}).id,
                                    TableOf(use.graph, batch, {Kind::FirstRow, steps}).id,
                                    TableOf(use.graph, steps, {Kind::StepStart, steps}).id},
                                   type}));
}

ir::Alignment::Ctc CtcOf(const OpUse& use)
{
    const size_t blank = use.Attribute<size_t>(L"BlankTokenId");
    const int delay = use.Attribute<int>(L"DelayConstraint");
    if (delay < -1)
        use.Refuse(fmt::format("the delay constraint is {}, but must be a number of steps, or -1 for none", delay));
    if (!IsKnown(use.Shape(1)))
        return {};
    const size_t classes = use.Shape(1).TotalSize();
    if (blank >= classes && blank != SIZE_MAX)
        use.Refuse(fmt::format("the blank is token {}, but there are only {}", blank, classes));
    return {std::min(blank, classes - 1), static_cast<double>(delay)};
}

ir::Expr LowerForwardBackward(const Lowered& use)
{
    const ir::Expr labels = Detached(Flattened(use.inputs[0]));
    const ir::Expr scores = Flattened(use.inputs[1]);
    const ir::Type each = scores.GetType().WithDims({});
    const size_t classes = scores.GetType().RowSize();
    const ir::Expr begins = IsEqual(Reduced(ir::ReduceOp::Max, labels, each), Literal(use, 2));
    const ir::Expr tokens = TokensOf(labels);
    const ir::Expr logProbabilities = scores - LogSumTo(scores, each);
    const ir::Expr results = Aligned(use, {CtcOf(use)}, Detached(logProbabilities),
                                     Selected(Converted(begins, DataType::Double), tokens, Number(tokens, -1)));

    // The gradient is that of a cross-entropy whose targets are the tokens' posterior probabilities, given the labels.
    const ir::Expr targets = Sliced(results, 0, 0, classes);
    return WithGradientOf(SumOfAll(Sliced(results, 0, classes, 1)),
                          -SumOfAll(Selected(targets, targets * logProbabilities, Literal(use, 0))));
}

ir::Alignment::Edits CostsOf(const OpUse& use)
{
    const auto penalty = [&](const wchar_t* key) {
        const float cost = use.Attribute<float>(key);
        if (std::isnan(cost))
            use.Refuse("a penalty is not a number");
        return cost;
    };
    return {penalty(L"SubstitutionPenalty"), penalty(L"DeletionPenalty"), penalty(L"InsertionPenalty")};
}

// The tokens of an operand, with -1 in place of those that are squashed or ignored.
ir::Expr KeptTokens(const Lowered& use, size_t operand)
{
    const ir::Expr tokens = TokensOf(use.inputs[operand]);
    const ir::Expr none = Number(tokens, -1);
    ir::Expr kept = tokens;
    if (use.Attribute<bool>(L"SquashInputs"))
        kept = Selected(IsEqual(tokens, Delayed(tokens, 1, none)), none, kept);
    for (const size_t ignored : ListAttribute<size_t>(use, L"TokensToIgnore"))
        kept = Selected(IsEqual(tokens, Number(tokens, static_cast<double>(ignored))), none, kept);
    return kept;
}

// The edits are scaled by steps / labels. A trainer divides by the number of steps, and so reports edits per label.
ir::Expr LowerEditDistance(const Lowered& use)
{
    const ir::Expr labels = KeptTokens(use, 1);
    const ir::Expr edits = SumOfAll(Aligned(use, {CostsOf(use)}, KeptTokens(use, 0), labels));
    const ir::Expr count = SumOfAll(IsLess(Number(labels, -1), labels));
    return edits * Converted(RowsOf(labels) / Selected(count, count, Number(count, 1)), use.result.element);
}

const Definition labelsToGraph({.name = L"LabelsToGraph", .outputShape = OperandShape, .lower = FirstInput});

const Definition forwardBackward({.name = L"ForwardBackward",
                                  .operands = {2},
                                  .outputShape =
                                      [](const OpUse& use) {
                                          NDShape shape = AlignmentShape(use);
                                          CtcOf(use);
                                          return shape;
                                      },
                                  .lower = LowerForwardBackward,
                                  .adjust = DropDynamicAxes});

const Definition editDistance({.name = L"EditDistanceError",
                               .operands = {2},
                               .outputShape =
                                   [](const OpUse& use) {
                                       CostsOf(use);
                                       use.Attribute<bool>(L"SquashInputs");
                                       ListAttribute<size_t>(use, L"TokensToIgnore");
                                       return AlignmentShape(use);
                                   },
                               .lower = LowerEditDistance,
                               .adjust = DropDynamicAxes});
} // namespace

FunctionPtr LabelsToGraph(const Variable& labels, const std::wstring& name)
{
    return Apply(L"LabelsToGraph", {labels}, {}, name);
}

FunctionPtr ForwardBackward(const Variable& graph, const Variable& features, size_t blankTokenId, int delayConstraint,
                            const std::wstring& name)
{
    return Apply(L"ForwardBackward", {graph, features},
                 AttributesOf(L"BlankTokenId", blankTokenId, L"DelayConstraint", delayConstraint), name);
}

FunctionPtr EditDistanceError(const Variable& prediction, const Variable& labels, float substitutionPenalty,
                              float deletionPenalty, float insertionPenalty, bool squashInputs,
                              const std::vector<size_t>& tokensToIgnore, const std::wstring& name)
{
    return Apply(L"EditDistanceError", {prediction, labels},
                 AttributesOf(L"SubstitutionPenalty", substitutionPenalty, L"DeletionPenalty", deletionPenalty,
                              L"InsertionPenalty", insertionPenalty, L"SquashInputs", squashInputs, L"TokensToIgnore",
                              ListValue(tokensToIgnore)),
                 name);
}
} // namespace CNTK
