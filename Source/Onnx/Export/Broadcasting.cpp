// Bringing values with different dynamic axes and ranks together.
#include "Onnx/Export/Steps.h"

#include <algorithm>

namespace lockstep::onnx_export
{
namespace
{
// ONNX matches axes from the last one back, so the axes that `x` lacks are inserted after its leading ones.
Tensor Aligned(const Value& x, Lead lead, int64_t rank)
{
    if (x.lead == Lead::None)
        return x.tensor;
    return Unsqueezed(x, 0, rank - x.Rank() + (x.lead == Lead::Batch && lead == Lead::Steps ? 1 : 0)).tensor;
}

// A free dimension must be 1 or equal to a known one that it meets.
Ints CommonDims(Ints a, Ints b)
{
    if (a.size() < b.size())
        std::swap(a, b);
    std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(), [](int64_t first, int64_t second) {
        return first == 1 ? second : second == 1 ? first : std::max(first, second);
    });
    return a;
}

Value Combined(std::string op, Values operands, Attributes attributes, const Ints& dims)
{
    const Lead lead = Unify(operands);
    Tensors inputs;
    for (const Value& operand : operands)
        inputs.push_back(Aligned(operand, lead, std::ssize(dims)));
    const Value& last = operands.back();
    Value result = last.With(last.builder->Add(std::move(op), inputs, std::move(attributes)), dims);
    result.lead = lead;
    return result;
}
} // namespace

Value Along(Value x, const LayoutPtr& layout)
{
    if (x.HasSteps() && x.layout != layout)
    {
        const Value lengths = LengthsOf(*x.builder, x.layout);
        return StepsAt(x, Map("Min", {StepsOf(*x.builder, layout), lengths - Number(lengths, 1)}), Number(x, 0));
    }
    x.layout = layout;
    return x;
}

Value Spread(const Value& x, Lead lead)
{
    if (x.lead == lead)
        return x;
    Builder& builder = *x.builder;
    const Tensor batch = BatchOf(x.layout)->size;
    Value spread = x;
    if (lead == Lead::Rows)
    {
        const Value steps = Spread(x, Lead::Steps);
        const Tensor shape = IsFixed(x.dims) ? builder.Vector(Chained({-1}, x.dims))
                                             : builder.Joined({builder.Vector({-1}), SizesOf(steps, 0, x.Rank())});
        spread = steps.Apply("Reshape", {shape}, {}, x.dims);
    }
    else if (x.lead == Lead::Rows)
    {
        spread = x.Apply("Reshape", {builder.Joined({batch, x.layout->size, SizesOf(x, 0, x.Rank())})}, {}, x.dims);
    }
    else
    {
        const Tensor ones = builder.Vector(Ints(x.dims.size(), 1));
        const Tensor shape =
            builder.Joined(lead == Lead::Steps ? Tensors{batch, x.layout->size, ones} : Tensors{batch, ones});
        spread = x.With(builder.Add("Expand", {Aligned(x, lead, x.Rank()), shape}), x.dims);
    }
    spread.lead = lead;
    return spread;
}

Value Full(const Value& x)
{
    return x.layout ? Spread(x, IsSequence(x.layout) ? Lead::Steps : Lead::Batch) : x;
}

LayoutPtr CommonLayoutOf(const Values& values)
{
    LayoutPtr layout;
    for (const Value& value : values)
        if (!layout || (IsSequence(value.layout) && !IsSequence(layout)))
            layout = value.layout;
    return layout;
}

Lead Unify(Values& values)
{
    const LayoutPtr layout = CommonLayoutOf(values);
    for (Value& value : values)
        value = Along(value, layout);
    Lead lead = std::ranges::max_element(values, {}, &Value::lead)->lead;
    if (lead == Lead::Rows && std::ranges::count(values, Lead::Batch, &Value::lead) != 0)
        lead = Lead::Steps;
    for (Value& value : values)
        if (value.HasSteps())
            value = Spread(value, lead);
    return lead;
}

Values SpreadAlike(Values values)
{
    const Lead lead = Unify(values);
    for (Value& value : values)
        value = Spread(value, lead);
    return values;
}

Value Map(std::string op, Values operands, Attributes attributes)
{
    Ints dims;
    for (const Value& operand : operands)
        dims = CommonDims(dims, operand.dims);
    return Combined(std::move(op), std::move(operands), std::move(attributes), dims);
}

Value MatrixProduct(const Value& a, const Value& b)
{
    // With the steps as further rows, each sequence needs one product, and not one for each step.
    if (a.HasSteps() && b.lead == Lead::Batch && a.Rank() == 2 && b.Rank() == 2 && a.Dim(0) == 1)
        return Packed(Unsqueezed(MatrixProduct(Squeezed(Unpacked(a), {1}), Along(b, BatchOf(a.layout))), 1), a.layout);
    const Ints batch = CommonDims(a.Dims(0, a.Rank() - 2), b.Dims(0, b.Rank() - 2));
    return Combined("MatMul", {a, b}, {}, Chained(batch, {a.Dim(a.Rank() - 2), b.dims.back()}));
}

Value InFloat(std::string op, Values operands, Attributes attributes, Ints resultDims)
{
    const Value first = Cast(operands.front(), Element::Float);
    Tensors others;
    for (const Value& operand : std::span(operands).subspan(1))
        others.push_back(Cast(operand, Element::Float).tensor);
    return Cast(first.Apply(std::move(op), others, std::move(attributes), std::move(resultDims)),
                operands.front().element);
}
} // namespace lockstep::onnx_export
