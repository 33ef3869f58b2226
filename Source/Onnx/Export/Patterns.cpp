// The groups of operators that are exported as a whole: those of Ops/Patterns, and a few that only ONNX needs.
#include "Ops/Patterns/Patterns.h"

#include "Onnx/Export/Operators.h"
#include "Ops/Rules.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
std::optional<Pattern> FromLowering(const Term& root, const std::optional<Match>& match, bool ignoresSizes)
{
    const auto isKnown = [](const FlatGraph::Value& operand) { return IsKnown(operand.variable.Shape()); };
    if (!match || (!ignoresSizes && (!IsKnown(root.Shape()) || !std::ranges::all_of(match->operands, isKnown))))
        return std::nullopt;
    const auto* function = static_cast<const PrimitiveFunction*>(&root.Owner());
    return Pattern{match->operands,
                   [function, ignoresSizes, lower = match->lower, dims = DimsFrom(root.Shape())](const Values& inputs) {
                       return WithRank(
                           ThroughLowering(*inputs[0].builder, *function, inputs, ignoresSizes, lower, dims),
                           std::ssize(dims));
                   }};
}

std::optional<Pattern> FindSoftmax(const Term& root)
{
    const Term powers = root.Operand(L"ElementTimes", 0);
    const Term sums = root.Operand(L"ElementTimes", 1).Operand(L"Reciprocal");
    const Term scores = powers.Operand(L"Exp").Operand(L"Minus", 0);
    const std::vector<size_t> axes = sums.ReducedAxes(L"Sum");
    if (axes.size() != 1 || sums.BeforeReduction(L"Sum", axes) != powers ||
        powers.Operand(L"Exp").Operand(L"Minus", 1).BeforeReduction(L"Max", axes) != scores)
        return std::nullopt;
    return Pattern{{scores.Value()}, [axis = -1 - static_cast<int64_t>(axes[0])](const Values& inputs) {
                       return Map("Softmax", inputs, {{"axis", axis}});
                   }};
}

std::optional<Pattern> FindLeakyRelu(const Term& root)
{
    const Term x = root.Operand(L"Select", 2);
    const Term isNegative = root.Operand(L"Select", 0);
    const std::optional<double> slope = root.Operand(L"Select", 1).Operand(L"ElementTimes", 0).Number();
    if (!slope || root->GetDataType() != DataType::Float || isNegative.Operand(L"Less", 0) != x ||
        isNegative.Operand(L"Less", 1).Number() != 0.0 || root.Operand(L"Select", 1).Operand(L"ElementTimes", 1) != x ||
        root.Shape() != x.Shape())
        return std::nullopt;
    return Pattern{{x.Value()}, [alpha = static_cast<float>(*slope)](const Values& inputs) {
                       return Map("LeakyRelu", inputs, {{"alpha", alpha}});
                   }};
}

// The last axis of `indices` has one index for each of the tables that are stacked in `tables`. Sums their rows.
Value SumOfRows(const Value& tables, const Value& indices, int64_t rowsOfEach)
{
    const Value exists =
        Both(indices >= Number(indices, 0), indices < Number(indices, static_cast<double>(rowsOfEach)));
    const Value own = Cast(Choose(exists, indices, Number(indices, 0)), Element::Int64);
    const int64_t last = indices.Rank() - 1;
    const Value firsts = Indices(*own.builder, SizesOf(own, last, last + 1), own.Dim(last)) *
                         Number(own, static_cast<double>(rowsOfEach));
    return Squeezed(Reduced("Sum", Gathered(tables, Choose(exists, own + firsts, Number(own, -1))), {last}), {last});
}

// A product with one-hot vectors picks rows of the table, so a large vocabulary costs no time or memory.
std::optional<Pattern> FindLookup(const Term& root)
{
    const bool isTransposed = root.Is(L"TransposeTimes");
    const Term table = root.Operand(isTransposed ? L"TransposeTimes" : L"Times", 0);
    Term oneHot = root.Operand(isTransposed ? L"TransposeTimes" : L"Times", 1);
    while (oneHot.Is(L"Reshape") || oneHot.Is(L"Squeeze") || oneHot.Is(L"Dropout"))
        oneHot = oneHot.Operand(oneHot.Owner().OpName());
    if (!oneHot.Is(L"OneHotOp") || oneHot.Attributes()[L"onehotAxis"] != Axis(0) || !table->DynamicAxes().empty() ||
        !IsKnown(table.Shape()) || (isTransposed && table.Shape().Rank() != 2) ||
        root->DynamicAxes() != oneHot->DynamicAxes())
        return std::nullopt;

    const size_t outputRank = isTransposed ? 1 : root.Attributes()[L"outputRank"].Value<size_t>();
    const NDShape inner = isTransposed ? table.Shape().SubShape(0, 1) : table.Shape().SubShape(outputRank);
    const auto rows = static_cast<int64_t>(inner.TotalSize());
    const auto classes = static_cast<int64_t>(oneHot.Shape()[0]);
    const Term indices = oneHot.Operand(L"OneHotOp");
    const Ints row = DimsFrom(root.Shape().SubShape(0, outputRank));
    Ints places = DimsFrom(root.Shape().SubShape(outputRank));
    if (rows != classes)
        places.push_back(rows / classes);
    if (rows % classes != 0 || (std::ranges::count(places, Free) > 1 && places != DimsFrom(indices.Shape())))
        return std::nullopt;
    return Pattern{{table.Value(), indices.Value()}, [=](const Values& inputs) {
                       const Value all =
                           isTransposed ? Transposed(inputs[0], {1, 0}) : Reshaped(inputs[0], Chained({rows}, row));
                       const Value wanted = Reshaped(inputs[1], places);
                       return rows == classes ? Gathered(all, wanted) : SumOfRows(all, wanted, classes);
                   }};
}

// The last axis along which `x` varies and `other` does not, or -1.
int64_t OwnAxis(const Value& x, const Value& other)
{
    int64_t axis = x.Rank() - 1;
    while (axis >= 0 && (x.Dim(axis) == 1 || other.Dim(axis) != 1))
        --axis;
    return axis;
}

// Sums a * b along `axis`, which is kept. The operands have the same rank. A matrix product does that without storing
// all the terms.
Value Contracted(const Value& a, const Value& b, int64_t axis)
{
    if (a.Dim(axis) == 1 || b.Dim(axis) == 1)
        return Reduced("Sum", a * b, {axis});
    if (a.lead == Lead::Batch && b.HasSteps())
        return Contracted(b, a, axis);
    if (a.HasSteps() && b.lead == Lead::Batch)
        return Packed(Contracted(Unpacked(a), Unsqueezed(Along(b, a.layout->batch), 0), axis + 1), a.layout);
    int64_t rows = OwnAxis(a, b);
    int64_t columns = OwnAxis(b, a);
    if (rows < 0 && columns < 0)
        return Reduced("Sum", a * b, {axis});

    // An operand without an axis of its own gets a first axis of size 1 for that.
    const int64_t added = rows < 0 || columns < 0 ? 1 : 0;
    rows += added;
    columns += added;
    axis += added;
    Ints others = AxesBetween(0, a.Rank() + added);
    std::erase_if(others, [&](int64_t other) { return other == rows || other == columns || other == axis; });
    const auto matrices = [&](const Value& x, const Ints& last) {
        return Squeezed(Transposed(Unsqueezed(x, 0, added), Chained(others, last)), {std::ssize(others) + 2});
    };
    const Value product = MatrixProduct(matrices(a, {rows, axis, columns}), matrices(b, {axis, columns, rows}));
    const Ints order = Chained(others, {rows, columns, axis});
    Ints inverse = AxesBetween(0, std::ssize(order));
    std::ranges::sort(inverse, {}, [&](int64_t i) { return order[static_cast<size_t>(i)]; });
    return Squeezed(Transposed(Unsqueezed(product, product.Rank()), inverse), AxesBetween(0, added));
}

std::optional<Pattern> FindContraction(const Term& root)
{
    const std::vector<size_t> axes = root.ReducedAxes(L"Sum");
    const Term terms = root.Operand(L"ReduceElements");
    if (axes.size() != 1 || !terms.Is(L"ElementTimes"))
        return std::nullopt;
    const auto rank = static_cast<int64_t>(terms.Shape().Rank());
    const int64_t axis = rank - 1 - static_cast<int64_t>(axes[0]);
    return Pattern{{terms.Operand(L"ElementTimes", 0).Value(), terms.Operand(L"ElementTimes", 1).Value()},
                   [rank, axis, keepsAxis = root.Shape().Rank() == terms.Shape().Rank()](Values inputs) {
                       Unify(inputs);
                       const Value sums = Contracted(WithRank(inputs[0], rank), WithRank(inputs[1], rank), axis);
                       return keepsAxis ? sums : Squeezed(sums, {axis});
                   }};
}

// A PackedIndex numbers Lockstep's packed rows, so it is exported only together with the gather or scatter that uses
// it.
std::optional<Pattern> FindSelection(const Term& root)
{
    const bool gathers = root.Is(L"GatherPacked");
    const wchar_t* name = gathers ? L"GatherPacked" : L"ScatterPacked";
    const Term steps = root.Operand(name, 1).Operand(L"PackedIndex", 1);
    if (!steps)
        return std::nullopt;
    const Term indexed = root.Operand(name, gathers ? 0 : 2);
    if (!indexed->HasSequenceAxis() ||
        indexed->DynamicAxes() != root.Operand(name, 1).Operand(L"PackedIndex", 0)->DynamicAxes())
        return std::nullopt;
    return Pattern{{root.Operand(name, 0).Value(), steps.Value(), indexed.Value()}, [gathers](const Values& inputs) {
                       return gathers ? StepsAt(inputs[0], AsInteger(inputs[1]), Number(inputs[0], 0))
                                      : ScatteredSteps(inputs[0], AsInteger(inputs[1]), inputs[2].layout);
                   }};
}
} // namespace

std::optional<Pattern> FindPattern(const Term& root, bool isInLoop)
{
    using Finder = std::optional<Pattern> (*)(const Term&);
    static constexpr std::array<Finder, 2> alongSequences{
        [](const Term& term) { return FromLowering(term, MatchStepIndex(term), true); },
        [](const Term& term) { return FromLowering(term, MatchAttention(term), false); }};
    static constexpr std::array<Finder, 8> others{
        [](const Term& term) { return FromLowering(term, MatchErf(term), true); },
        [](const Term& term) { return FromLowering(term, MatchGelu(term), true); },
        [](const Term& term) { return FromLowering(term, MatchLayerNormalization(term), false); },
        FindSoftmax,
        FindLeakyRelu,
        FindLookup,
        FindContraction,
        FindSelection};
    for (const std::span finders : {std::span<const Finder>(alongSequences).first(isInLoop ? 0 : alongSequences.size()),
                                    std::span<const Finder>(others)})
        for (const Finder find : finders)
            if (std::optional<Pattern> pattern = find(root))
                return pattern;
    return std::nullopt;
}
} // namespace lockstep::onnx_export
