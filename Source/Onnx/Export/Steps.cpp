#include "Onnx/Export/Steps.h"

#include <cmath>

namespace lockstep::onnx_export
{
namespace
{
// Views all the dynamic axes as static ones.
Value WithoutLayout(const Value& x)
{
    const Value full = Full(x);
    return {x.builder, full.tensor, x.element, Chained(Ints(static_cast<size_t>(full.LeadRank()), Free), x.dims)};
}

double NeutralOf(const std::string& reduction)
{
    if (reduction == "Max" || reduction == "Min")
        return reduction == "Max" ? -HUGE_VAL : HUGE_VAL;
    return reduction == "Prod" ? 1 : 0;
}
} // namespace

LayoutPtr SequencesWith(const Value& lengths)
{
    const Value all = WithoutLayout(lengths);
    const Value steps = Map("Max", {Reduced("Max", all, {0}), Number(all, 1)});
    return std::make_shared<Layout>(Layout{steps.tensor, all.tensor, lengths.layout});
}

Value LengthsOf(Builder& builder, const LayoutPtr& layout)
{
    Value lengths{&builder, layout->lengths, Element::Int64, {}, BatchOf(layout), Lead::Batch};
    return IsSequence(layout) ? lengths : Full(Along(Number(lengths, 1), layout));
}

Value StepsOf(Builder& builder, const LayoutPtr& layout)
{
    return Packed(Along(Indices(builder, layout->size), layout->batch), layout);
}

Value HasStep(const Value& steps, const LayoutPtr& layout)
{
    return Both(steps >= Number(steps, 0), steps < LengthsOf(*steps.builder, layout));
}

Value MaskOf(Builder& builder, const LayoutPtr& layout)
{
    return Packed(Indices(builder, layout->size) < LengthsOf(builder, layout), layout);
}

Value WithPadding(const Value& x, double padding)
{
    return IsSequence(x.layout) ? Choose(MaskOf(*x.builder, x.layout), x, Number(x, padding)) : x;
}

Value StepsAt(const Value& x, const Value& steps, const Value& fill)
{
    const Value exists = HasStep(steps, x.layout);
    const Value indices = Unsqueezed(Full(Choose(exists, steps, Number(steps, 0))), 0);
    Value picked =
        indices.With(x.builder->Add("GatherND", {Full(x).tensor, indices.tensor}, {{"batch_dims", 1}}), x.dims);
    picked.element = x.element;
    return Choose(exists, picked, fill);
}

Value Unpacked(const Value& x)
{
    return {x.builder, Full(x).tensor, x.element, Chained({Free}, x.dims), x.layout->batch, Lead::Batch};
}

Value Packed(const Value& x, const LayoutPtr& layout)
{
    return {x.builder, Spread(x, Lead::Batch).tensor, x.element, x.Dims(1, x.Rank()), layout, Lead::Steps};
}

Value CutToStepsOf(const Value& x, const LayoutPtr& layout)
{
    return x.Apply("Slice", {x.builder->Vector({0}), layout->size, x.builder->Vector({x.LeadRank()})}, {},
                   Chained({Free}, x.Dims(1, x.Rank())));
}

Value AsSequences(const Value& x)
{
    if (IsSequence(x.layout))
        return x;
    const Layout single{x.builder->Vector({1}), LengthsOf(*x.builder, x.layout).tensor, x.layout};
    return Packed(Unsqueezed(x, 0), std::make_shared<Layout>(single));
}

// An initial state of several steps comes before the sequence or, for a negative offset, after it.
Value InitialStates(const Value& initial, const LayoutPtr& layout, int64_t offset)
{
    if (!initial.HasSteps())
        return Along(initial, layout);
    Builder& builder = *initial.builder;
    const Value available = LengthsOf(builder, initial.layout);
    const Value wanted = StepsOf(builder, layout) - Number(available, static_cast<double>(offset));
    const Value steps = offset > 0 ? wanted + available : wanted - LengthsOf(builder, layout);
    return StepsAt(initial, Choose(available > Number(steps, 1), steps, Number(steps, 0)), Number(initial, 0));
}

Value Reduced(const std::string& reduction, const Value& x, const Ints& axes, Extent extent)
{
    if (extent != Extent::Sample && (extent == Extent::Minibatch ? x.layout != nullptr : IsSequence(x.layout)))
    {
        const Value masked = WithPadding(Reduced(reduction, x, axes), NeutralOf(reduction));
        const Value all = extent == Extent::Minibatch ? WithoutLayout(masked) : Unpacked(masked);
        const Ints dynamic = AxesBetween(0, all.Rank() - x.Rank());
        return Squeezed(Reduced(reduction, all, dynamic), dynamic);
    }
    Ints dims = x.dims;
    Ints reduced;
    for (const int64_t axis : axes)
        if (std::exchange(dims.at(static_cast<size_t>(axis)), 1) != 1)
            reduced.push_back(x.LeadRank() + axis);
    if (reduced.empty())
        return x;
    if (reduction == "Sum")
        return x.Apply("ReduceSum", {x.builder->Vector(reduced)}, {}, dims);
    return x.Apply("Reduce" + reduction, {}, {{"axes", reduced}}, dims);
}

Scan::Scan(Builder& builder, LayoutPtr layout, bool isBackward)
    : m_builder(builder), m_layout(std::move(layout)), m_isBackward(isBackward)
{
}

Value Scan::AddInput(const Value& x, std::vector<Port>& ports)
{
    ports.push_back({m_builder.LoopInput(), x.element});
    return {&m_builder, ports.back().tensor, x.element, x.dims, m_layout, Lead::Batch};
}

Value Scan::AtStep(const Value& x)
{
    if (!x.HasSteps())
        return x.layout ? Along(x, m_layout) : x;
    const Tensor sequences = Full(Along(x, m_layout)).tensor;
    if (!m_steps.contains(sequences))
    {
        m_sequences.push_back(sequences);
        m_steps.emplace(sequences, AddInput(x, m_stepPorts));
    }
    return m_steps.at(sequences);
}

Value Scan::AddState(const Value& initial)
{
    m_initialStates.push_back(Spread(Along(initial, m_layout), Lead::Batch).tensor);
    return AddInput(initial, m_statePorts);
}

Values Scan::Close(const Values& nextStates, const Values& results)
{
    if (m_sequences.empty())
        AtStep(StepsOf(m_builder, m_layout)); // A Scan takes its number of steps from an input.
    std::vector<Port> outputs;
    for (const Values* values : {&nextStates, &results})
        for (const Value& value : *values)
            outputs.push_back({Spread(Along(value, m_layout), Lead::Batch).tensor, value.element});

    const int64_t direction = m_isBackward ? 1 : 0;
    Node node{"Scan",
              m_initialStates,
              {{"num_scan_inputs", std::ssize(m_sequences)},
               {"scan_input_axes", Ints(m_sequences.size(), 1)},
               {"scan_input_directions", Ints(m_sequences.size(), direction)},
               {"scan_output_axes", Ints(results.size(), 1)},
               {"scan_output_directions", Ints(results.size(), direction)}}};
    node.inputs.insert(node.inputs.end(), m_sequences.begin(), m_sequences.end());
    std::vector<Port> inputs = m_statePorts;
    inputs.insert(inputs.end(), m_stepPorts.begin(), m_stepPorts.end());
    const Tensors all = m_builder.CloseLoop(std::move(node), std::move(inputs), std::move(outputs));

    Values sequences;
    for (size_t i = 0; i < results.size(); ++i)
        sequences.push_back(
            {&m_builder, all[nextStates.size() + i], results[i].element, results[i].dims, m_layout, Lead::Steps});
    return sequences;
}
} // namespace lockstep::onnx_export
