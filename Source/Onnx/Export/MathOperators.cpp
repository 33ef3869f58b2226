// Products, reductions, softmax and the operators that take or give indices.
#include "Base/Text.h"
#include "Onnx/Export/Operators.h"
#include "Ops/Rules.h"

#include <algorithm>
#include <cmath>

namespace lockstep::onnx_export
{
namespace
{
// Multiplies the vectors in the last `rank` axes of `x` by a matrix.
Value VectorsTimes(const Value& x, int64_t rank, const Value& matrix)
{
    const Value vectors = Merged(x, x.Rank() - rank, x.Rank());
    if (matrix.lead == Lead::None)
    {
        const Ints dims = Chained(vectors.Dims(0, vectors.Rank() - 1), {matrix.dims.back()});
        return vectors.Apply("MatMul", {matrix.tensor}, {}, dims);
    }
    return vectors.Rank() == 1 ? Squeezed(MatrixProduct(Unsqueezed(vectors, 0), matrix), {0})
                               : MatrixProduct(vectors, matrix);
}

Value TranslateTimes(const Use& use)
{
    const Value& left = use.inputs[0];
    const auto outputs = static_cast<int64_t>(use.Attribute<size_t>(L"outputRank"));
    const int64_t inner = left.Rank() - outputs;
    const Value matrix = Merged(Merged(left, inner, left.Rank()), 0, inner);
    Value product = VectorsTimes(use.inputs[1], inner, matrix);
    product = Replaced(product, product.Rank() - 1, product.Rank(), left.Dims(inner, left.Rank()),
                       SizesOf(left, inner, left.Rank()));
    const bool sumsSteps =
        use.Attribute<int>(L"inferInputRankToMap", 0) == CNTK::TimesReduceSequenceAxisWithoutInferredInputRank;
    return sumsSteps ? Reduced("Sum", product, {}, Extent::Sequence) : product;
}

Value TranslateTransposeTimes(const Use& use)
{
    return VectorsTimes(use.inputs[1], 1, Transposed(WithRank(use.inputs[0], 2), {1, 0}));
}

// The index of the first largest or smallest element, as `op` says. The axis is kept.
Value IndexAlong(std::string op, const Value& x, int64_t axis)
{
    Ints dims = x.dims;
    dims.at(static_cast<size_t>(axis)) = 1;
    Value index = x.Apply(std::move(op), {}, {{"axis", x.LeadRank() + axis}}, dims);
    index.element = Element::Int64;
    return index;
}

Value IndexOfExtreme(const std::string& op, const Value& x, const Ints& axes, Extent extent)
{
    if (extent == Extent::Minibatch && x.layout)
    {
        if (IsSequence(x.layout))
            Unexportable("an index among all steps of a minibatch depends on how Lockstep packs the steps");
        const Value all{x.builder, Full(x).tensor, x.element, Chained({Free}, x.dims)};
        return Squeezed(IndexOfExtreme(op, all, AxesBetween(0, std::ssize(axes) + 1), Extent::Sample), {0});
    }
    const int64_t first = axes.empty() ? 0 : axes.front();
    const Value index = IndexAlong(op, Merged(x, first, first + std::ssize(axes)), first);
    return Replaced(Cast(index, x.element), first, first + 1, Ints(axes.size(), 1));
}

Value ReducedBy(const std::string& reduction, const Value& x, const Ints& axes, Extent extent)
{
    const auto sum = [&](const Value& terms) { return Reduced("Sum", terms, axes, extent); };
    if (reduction == "Argmax" || reduction == "Argmin")
        return IndexOfExtreme(reduction == "Argmax" ? "ArgMax" : "ArgMin", x, axes, extent);
    if (reduction == "Mean" && extent != Extent::Sample)
        return sum(x) / sum(Filled(x, 1));
    if (reduction != "LogSum")
        return reduction == "Plus" ? sum(x) : Reduced(reduction, x, axes, extent);
    const Value largest = Reduced("Max", x, axes, extent);
    return Map("Log", {sum(Map("Exp", {x - largest}))}) + largest;
}

Value TranslateReduction(const Use& use)
{
    const Value& x = use.inputs[0];
    Ints axes;
    Extent extent = Extent::Sample;
    for (const Axis& axis : use.attributes.Contains(L"axisVec") ? ListAttribute<Axis>(use, L"axisVec")
                                                                : std::vector{use.Attribute<Axis>(L"axis")})
    {
        if (axis == Axis::AllAxes() || axis == Axis::DefaultBatchAxis())
            extent = Extent::Minibatch;
        if (axis == Axis::AllAxes() || axis == Axis::AllStaticAxes())
            axes = AxesBetween(0, x.Rank());
        else if (axis.IsSequenceAxis())
            extent = std::max(extent, Extent::Sequence);
        else if (axis != Axis::DefaultBatchAxis() && std::ranges::count(axes, use.RowMajorAxis(axis, x.Rank())) == 0)
            axes.push_back(use.RowMajorAxis(axis, x.Rank()));
    }
    const Value reduced = ReducedBy(ToUtf8(use.Attribute<std::wstring>(L"reductionOpName")), x, axes, extent);
    return use.Attribute(L"reductionKeepDimensions", true) ? reduced : Squeezed(reduced, axes);
}

Value Hardmax(const Value& x)
{
    const int64_t last = x.Rank() - 1;
    return Cast(Indices(*x.builder, SizesOf(x, last, x.Rank()), x.Dim(last)) == IndexAlong("ArgMax", x, last),
                x.element);
}

// These operators take all the axes of a sample together. Without dynamic axes, each column is a sample.
Value TranslateSoftmax(const Use& use)
{
    const Value& x = use.inputs[0];
    const int64_t first = x.layout ? 0 : std::max<int64_t>(x.Rank() - 1, 0);
    const Value vectors = Merged(x, first, x.Rank());
    const std::string op = ToUtf8(use.opName);
    const Value result = op == "Hardmax" ? Hardmax(vectors) : Map(op, {vectors}, {{"axis", -1}});
    return Replaced(result, first, first + 1, x.Dims(first, x.Rank()), SizesOf(x, first, x.Rank()));
}

Value TranslateOneHot(const Use& use)
{
    const int64_t rank = std::ssize(use.dims);
    const int64_t axis = use.RowMajorAxis(use.Attribute<Axis>(L"onehotAxis"), rank);
    const int64_t count = use.dims.at(static_cast<size_t>(axis));
    const Value indices = Unsqueezed(Map("Floor", {use.inputs[0]}), axis);
    const Value classes = Cast(Indices(use.builder, use.builder.Vector({count}), count), indices.element);
    return Cast(Unsqueezed(classes, 1, rank - 1 - axis) == indices, indices.element);
}

Value TranslateTopK(const Use& use)
{
    const Value x = WithRank(use.inputs[0], 1);
    const auto count = static_cast<int64_t>(use.Attribute<size_t>(L"numItems"));
    const Value lowest = Number(x, -HUGE_VAL);
    const Value keys = Choose(x > lowest, x, lowest); // NaN counts as minus infinity.
    const Tensor indices = use.builder.AddWithOutputs(2, "TopK", {keys.tensor, use.builder.Vector({count})}, {})[1];
    const Ints dims = Chained(x.Dims(0, x.Rank() - 1), {count});
    if (use.output == 0)
        return Reshaped(x.Apply("GatherElements", {indices}, {{"axis", -1}}, dims), use.dims);
    return Reshaped(Cast({x.builder, indices, Element::Int64, dims, x.layout, x.lead}, x.element), use.dims);
}
} // namespace

Value Gathered(const Value& table, const Value& indices)
{
    Builder& builder = *table.builder;
    const Value entries = Cast(Reshaped({&builder, SizesOf(table, 0, 1), Element::Int64, {1}}, {}), indices.element);
    const Value zero = Number(indices, 0);
    const Value exists = Both(indices >= zero, indices < entries);
    Value places = Cast(Choose(exists, indices, zero), Element::Int64);
    Tensor picked = Tensor::Absent;
    if (table.lead == Lead::None)
    {
        picked = builder.Add("Gather", {table.tensor, places.tensor});
        places = Along(places, CommonLayoutOf({places, table}));
    }
    else
    {
        const Values alike = SpreadAlike({table, places});
        places = alike[1];
        picked = builder.Add("GatherND", {alike[0].tensor, Unsqueezed(places, places.Rank()).tensor},
                             {{"batch_dims", places.LeadRank()}});
    }
    const Ints dims = Chained(indices.dims, table.Dims(1, table.Rank()));
    return Choose(Unsqueezed(exists, exists.Rank(), table.Rank() - 1),
                  {&builder, picked, table.element, dims, places.layout, places.lead}, Number(table, 0));
}

Translations MathTranslations()
{
    return {{L"Times", TranslateTimes},
            {L"TransposeTimes", TranslateTransposeTimes},
            {L"ReduceElements", TranslateReduction},
            {L"Softmax", TranslateSoftmax},
            {L"LogSoftmax", TranslateSoftmax},
            {L"Hardmax", TranslateSoftmax},
            {L"OneHotOp", TranslateOneHot},
            {L"TopK", TranslateTopK},
            {L"Gather", [](const Use& use) { return Gathered(use.inputs[1], use.inputs[0]); }},
            {L"ConstantOp", [](const Use& use) { return Filled(use.inputs[0], use.Attribute<double>(L"fillValue")); }}};
}
} // namespace lockstep::onnx_export
