// The operators that only move elements.
#include "Onnx/Export/Operators.h"
#include "Ops/Rules.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
Value TranslateIdentity(const Use& use)
{
    return use.inputs[0];
}

Value TranslateReshape(const Use& use)
{
    const Value& x = use.inputs[0];
    const auto axis = [&](const wchar_t* key, const Axis& fallback) {
        return x.Rank() - static_cast<int64_t>(use.AxisIndex(use.Attribute(key, fallback), x.dims.size()));
    };
    const int64_t from = axis(L"endAxis", Axis::EndStaticAxis());
    const int64_t to = axis(L"beginAxis", Axis(0));
    return Replaced(x, from, to, {use.dims.begin() + from, use.dims.end() - (x.Rank() - to)});
}

Value TranslateSqueeze(const Use& use)
{
    const Value& x = use.inputs[0];
    Ints axes;
    for (int64_t axis = 0; axis < x.Rank(); ++axis)
        if (const size_t kept = static_cast<size_t>(axis) - axes.size();
            kept == use.dims.size() || use.dims[kept] != x.Dim(axis))
            axes.push_back(axis);
    return Squeezed(x, axes);
}

Value TranslateTranspose(const Use& use)
{
    const int64_t rank = std::ssize(use.dims);
    Ints order;
    if (use.attributes.Contains(L"axisVec"))
    {
        for (const Axis& axis : ListAttribute<Axis>(use, L"axisVec"))
            order.insert(order.begin(), use.RowMajorAxis(axis, rank));
    }
    else
    {
        order = AxesBetween(0, rank);
        std::iter_swap(order.begin() + use.RowMajorAxis(use.Attribute<Axis>(L"axis1"), rank),
                       order.begin() + use.RowMajorAxis(use.Attribute<Axis>(L"axis2"), rank));
    }
    return Transposed(WithRank(use.inputs[0], rank), order);
}

Value TranslateSlice(const Use& use)
{
    Value x = use.inputs[0];
    const auto slice = [&](const Axis& given, int64_t begin, int64_t end, int64_t stride) {
        const int64_t axis = use.RowMajorAxis(given, x.Rank());
        const int64_t dim = use.dims.at(static_cast<size_t>(axis));
        x = Sliced(x, axis, begin, end == 0 ? End : end, std::max<int64_t>(stride, 1), dim);
        if (stride < 0)
            x = Sliced(x, axis, -1, -End, stride, dim);
    };
    if (!use.attributes.Contains(L"axisVec"))
    {
        slice(use.Attribute<Axis>(L"axis"), use.Attribute<int>(L"beginIndex"), use.Attribute<int>(L"endIndex"),
              use.Attribute(L"sliceStrides", 1));
        return x;
    }
    const auto axes = ListAttribute<Axis>(use, L"axisVec");
    const auto begins = ListAttribute<int>(use, L"beginIndexVec");
    const auto ends = ListAttribute<int>(use, L"endIndexVec");
    const auto strides = use.attributes.Contains(L"sliceStridesVec") ? ListAttribute<int>(use, L"sliceStridesVec")
                                                                     : std::vector(axes.size(), 1);
    for (size_t i = 0; i < axes.size(); ++i)
        slice(axes[i], begins[i], ends[i], strides[i]);
    return x;
}

Value TranslateSplice(const Use& use)
{
    const int64_t rank = std::ssize(use.dims);
    const int64_t axis = use.RowMajorAxis(use.Attribute<Axis>(L"axis"), rank);
    Ints others = use.dims;
    others.at(static_cast<size_t>(axis)) = 1;
    Values parts;
    for (const Value& input : use.inputs)
        parts.push_back(Broadcast(input, others));
    if (!IsFixed(others)) // Which parts have the size 1 along a free axis is known only when the model runs.
    {
        Tensors sizes;
        for (const Value& part : parts)
            sizes.push_back(SizesOf(part, 0, rank));
        std::ranges::replace(others, Free, INT32_MAX);
        const Tensor shape = use.builder.Add("Min", {use.builder.Add("Max", sizes), use.builder.Vector(others)});
        for (Value& part : parts)
            part = part.Apply("Expand", {shape}, {}, part.dims);
    }
    return Concatenated(SpreadAlike(parts), axis);
}

Value TranslatePad(const Use& use)
{
    const auto mode = static_cast<CNTK::PaddingMode>(use.Attribute<size_t>(L"paddingMode"));
    const auto counts = [&](const wchar_t* key) { return DimsFrom(ListAttribute<size_t>(use, key)); };
    const Ints before = counts(L"paddingHead");
    const Ints after = counts(L"paddingFoot");
    Value x = use.inputs[0];
    if (mode == CNTK::PaddingMode::CONSTANTPAD && x.Rank() != 0)
    {
        const Ints none(static_cast<size_t>(x.LeadRank()));
        const Tensor pads = use.builder.Vector(Chained(Chained(none, before), Chained(none, after)));
        return x.Apply("Pad", {pads, Number(x, use.Attribute<double>(L"paddingConstantValue")).tensor}, {}, use.dims);
    }
    const int64_t skipped = mode == CNTK::PaddingMode::REFLECTPAD ? 1 : 0;
    for (size_t i = 0; i < before.size(); ++i)
    {
        const auto axis = static_cast<int64_t>(i);
        Values parts{x};
        if (before[i] != 0)
            parts.insert(parts.begin(), Sliced(x, axis, before[i] - 1 + skipped, skipped ? 0 : -End, -1, before[i]));
        if (after[i] != 0)
            parts.push_back(Sliced(x, axis, -1 - skipped, -1 - skipped - after[i], -1, after[i]));
        x = Concatenated(parts, axis);
    }
    return x;
}

Value TranslateToBatch(const Use& use)
{
    const Value& x = use.inputs[0];
    return {x.builder, x.tensor, x.element, use.dims, std::make_shared<Layout>(Layout{SizesOf(x, 0, 1)}), Lead::Batch};
}

Value TranslateUnpackBatch(const Use& use)
{
    const Value x = Full(use.inputs[0]);
    return {x.builder, x.tensor, x.element, use.dims};
}
} // namespace

int64_t Use::RowMajorAxis(const Axis& axis, int64_t rank) const
{
    return rank - 1 - static_cast<int64_t>(ExistingAxis(*this, axis, static_cast<size_t>(rank)));
}

Translations ShapeTranslations()
{
    return {{L"NoOp", TranslateIdentity},           {L"Cast", TranslateIdentity},
            {L"Dropout", TranslateIdentity},        {L"LabelsToGraph", TranslateIdentity},
            {L"Reshape", TranslateReshape},         {L"Squeeze", TranslateSqueeze},
            {L"TransposeAxes", TranslateTranspose}, {L"Slice", TranslateSlice},
            {L"Splice", TranslateSplice},           {L"Pad", TranslatePad},
            {L"ToBatchAxis", TranslateToBatch},     {L"UnpackBatchAxis", TranslateUnpackBatch}};
}
} // namespace lockstep::onnx_export
