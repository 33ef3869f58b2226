#include "Graph/Invocation.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Runtime/Packing.h"

#include <algorithm>

namespace lockstep
{
using Source = Executable::Input::Source;

Invocation::Invocation(std::shared_ptr<const Executable> executable, const Backend& backend)
    : m_executable(std::move(executable)), m_device(backend.Device()),
      m_userCalls(*m_executable, m_device,
                  [this](const ir::Type& type) -> const SequenceLayout& { return LayoutOf(type); }),
      m_execution(m_executable->plan, backend, &m_userCalls), m_layouts(m_executable->layouts.size()),
      m_layoutSources(m_layouts.size()), m_rows(m_layouts.size())
{
    m_single.Assign(1, 1, nullptr);
    while (m_slots.size() < m_executable->inputs.size())
        m_slots.push_back({nullptr, Workspace(m_device), std::nullopt});
    while (m_gradients.size() < m_executable->plan.gradients.size())
        m_gradients.emplace_back(m_device);
}

// Constant::Scalar puts its value on the CPU by default, so a constant may be anywhere.
void Invocation::BindStoredValue(size_t slot)
{
    const auto& [source, variable, type, shape] = m_executable->inputs[slot];
    const NDArrayViewPtr value = variable.GetValue();
    if (value->Device() == m_device)
        return m_execution.BindInput(slot, BytesOf(*value));
    if (variable.IsParameter())
        ThrowInvalidArgument("{} is on {}, but the computation is on {}: make it on that device", Describe(variable),
                             Describe(value->Device()), Describe(m_device));
    Slot& copy = m_slots[slot];
    if (copy.copiedAt != variable.CurrentValueTimeStamp())
        CopyBytes({copy.staging.Reserve(type.RowBytes()), m_device}, {BytesOf(*value), value->Device()},
                  type.RowBytes());
    copy.copiedAt = variable.CurrentValueTimeStamp();
    m_execution.BindInput(slot, copy.staging.Data());
}

void Invocation::Bind(const Arguments& arguments)
{
    std::ranges::fill(m_layoutSources, nullptr);
    for (size_t slot = 0; slot < m_slots.size(); ++slot)
    {
        const Executable::Input& input = m_executable->inputs[slot];
        if (input.source == Source::StoredValue)
            BindStoredValue(slot);
        if (input.source == Source::Argument)
            BindValue(slot, arguments.At(input.variable));
    }
    for (size_t layout = 0; layout < m_layouts.size(); ++layout)
    {
        if (!m_layoutSources[layout])
            m_layouts[layout].Assign(1, m_executable->layouts[layout].fixedRows, nullptr);
        else if (m_layouts[layout].Sequences() != SequenceCount())
            ThrowInvalidArgument("{} has {} sequences, but {} has {}", Describe(*m_layoutSources[layout]),
                                 m_layouts[layout].Sequences(),
                                 Describe(**std::ranges::find_if(m_layoutSources, std::identity())), SequenceCount());
        m_rows[layout] = m_layouts[layout].Rows();
    }
    m_execution.SetRows(m_rows);
}

void Invocation::BindValue(size_t slot, const CNTK::Value& value)
{
    const auto& [source, variable, type, shape] = m_executable->inputs[slot];
    ReadLayout(variable, shape, value, m_candidate);
    if (m_candidate.Rows() == 0)
        ThrowInvalidArgument("the value for {} has no samples", Describe(variable));
    if (type.HasRows())
    {
        SequenceLayout& layout = m_layouts[type.layout];
        const Variable*& first = m_layoutSources[type.layout];
        if (!first && source == Source::Argument)
        {
            first = &variable;
            layout = m_candidate;
        }
        else if (layout != m_candidate)
        {
            ThrowInvalidArgument(
                "{} has {} samples in {} sequences, but {} has {} in {}: their lengths must be the same",
                Describe(variable), m_candidate.Rows(), m_candidate.Sequences(),
                first ? Describe(*first) : "the output", layout.Rows(), layout.Sequences());
        }
    }

    // A copy protects a paused pass from what the caller does next, and gives a GPU's graph a fixed address.
    const NDArrayView& view = *(m_slots[slot].held = OnDevice(value.Data(), m_device));
    const bool mustCopy = IsGpu(m_device) || m_executable->request.mode == Request::Mode::Backpropagation;
    m_execution.BindInput(slot, !mustCopy && IsPacked(view, m_candidate, type)
                                    ? BytesOf(view)
                                    : Pack(view, m_candidate, type, m_slots[slot].staging));
}

void Invocation::Release()
{
    for (Slot& slot : m_slots)
        slot.held = nullptr;
    m_userCalls.Release();
}

const SequenceLayout& Invocation::LayoutOf(const ir::Type& type) const
{
    return type.HasRows() ? m_layouts[type.layout] : m_single;
}

size_t Invocation::SequenceCount() const
{
    const auto fed =
        static_cast<size_t>(std::ranges::find_if(m_layoutSources, std::identity()) - m_layoutSources.begin());
    return m_layouts.empty() ? 1 : m_layouts[fed % m_layouts.size()].Sequences();
}

size_t Invocation::GreatestLength(size_t sequence) const
{
    size_t length = 1;
    for (const SequenceLayout& layout : m_layouts)
        if (sequence < layout.Sequences())
            length = std::max(length, layout.Length(sequence));
    return length;
}

size_t Invocation::SampleCount() const
{
    size_t count = 0;
    for (size_t sequence = 0; sequence < SequenceCount(); ++sequence)
        count += GreatestLength(sequence);
    return count;
}

void Invocation::BindPositions(size_t minibatchStart, size_t offset, std::span<const size_t> starts)
{
    if (!starts.empty() && starts.size() != SequenceCount())
        ThrowInvalidArgument("the reader's values have {} sequences, but the others have {}", starts.size(),
                             SequenceCount());
    for (size_t slot = 0; slot < m_slots.size(); ++slot)
    {
        const Executable::Input& input = m_executable->inputs[slot];
        if (input.source != Source::Positions)
            continue;
        m_positions.assign(input.type.Rows(m_rows), static_cast<double>(minibatchStart));
        const SequenceLayout& layout = LayoutOf(input.type);
        const bool hasStarts = starts.size() == layout.Sequences();
        for (size_t sequence = 0, next = 0; input.type.HasRows() && sequence < layout.Sequences();
             next += GreatestLength(sequence++))
            for (size_t step = 0; step < layout.Length(sequence); ++step)
                m_positions[layout.RowOf(sequence, step)] =
                    static_cast<double>(offset + (hasStarts ? starts[sequence] : next) + step);
        auto* staged = m_slots[slot].staging.Reserve<double>(m_positions.size());
        CopyBytes({staged, m_device}, {m_positions.data()}, m_positions.size() * sizeof(double));
        m_execution.BindInput(slot, staged);
    }
}

void Invocation::BindRootGradients(const ValueMap& gradients)
{
    for (const auto& [root, gradient] : gradients)
    {
        if (std::ranges::count(m_executable->request.roots, root) == 0)
            ThrowInvalidArgument("Backward: Forward was not asked to retain {}", Describe(root));
        if (!gradient)
            ThrowInvalidArgument("Backward: the gradient of {} is null", Describe(root));
    }
    for (size_t slot = 0; slot < m_slots.size(); ++slot)
    {
        const Executable::Input& input = m_executable->inputs[slot];
        if (input.source != Source::RootGradient)
            continue;
        if (const auto given = gradients.find(input.variable); given != gradients.end())
        {
            BindValue(slot, *given->second);
            continue;
        }
        const size_t bytes = input.type.Rows(m_rows) * input.type.RowBytes();
        std::byte* zeros = m_slots[slot].staging.Reserve(bytes);
        ZeroBytes({zeros, m_device}, bytes);
        m_execution.BindInput(slot, zeros);
    }
}

void Invocation::Deliver(const Variable& variable, const void* packed, ValuePtr& destination) const
{
    const ir::Type& type = m_executable->types.at(variable);
    const ValuePtr value = Unpacked(variable, type, LayoutOf(type), {packed, m_device});
    CheckStorage(variable, destination);
    if (destination)
        destination->CopyFrom(*value);
    else
        destination = value;
}

void Invocation::CheckStorage(const Variable& variable, const ValuePtr& destination) const
{
    if (!destination)
        return;
    const ir::Type& type = m_executable->types.at(variable);
    const NDShape shape = PaddedShape(variable, type, LayoutOf(type));
    if (destination->GetDataType() != variable.GetDataType() || !HaveSameExtents(destination->Shape(), shape) ||
        destination->IsReadOnly() || destination->IsSparse())
        ThrowInvalidArgument(
            "the result for {} needs writable, dense storage of {} {}, but was given {}: pass null to get new storage",
            Describe(variable), Describe(shape), DataTypeName(variable.GetDataType()), Describe(*destination));
}

void Invocation::CheckOutputStorage(const ValueMap& outputs) const
{
    for (const auto& [variable, destination] : outputs)
        CheckStorage(variable, destination);
}

void Invocation::FetchOutputs(ValueMap& outputs) const
{
    const Request& request = m_executable->request;
    for (size_t i = 0; i < request.outputs.size(); ++i)
        Deliver(request.outputs[i], m_execution.Output(request.sums.size() + i), outputs.at(request.outputs[i]));
}

void Invocation::Store(Executable::Moment moment)
{
    for (const Executable::Store& store : m_executable->stores)
    {
        if (store.moment != moment)
            continue;
        NDArrayView& target = *store.target.GetValue();
        CopyBytes({WritableBytesOf(target), target.Device()}, {m_execution.Output(store.output), m_device},
                  ByteSize(target.GetDataType(), target.Shape()));
        ++Access::Fields(store.target).timeStamp;
    }
}

void Invocation::RunBackward(ValueMap& gradients)
{
    const std::vector<Variable>& leaves = m_executable->request.leaves;
    for (const auto& [leaf, gradient] : gradients)
        if (std::ranges::count(leaves, leaf) == 0)
            ThrowInvalidArgument(
                "Backward: there is no gradient for {}: it takes none, was excluded, or is not in the graph",
                Describe(leaf));

    const compiler::Plan& plan = m_executable->plan;
    const auto memoryOf = [&](size_t i) {
        return m_gradients[i].Reserve(plan.gradients[i].type.Rows(m_rows) * plan.gradients[i].type.RowBytes());
    };
    for (size_t i = 0; i < leaves.size(); ++i)
        m_execution.BindGradient(i, memoryOf(i));
    m_execution.Run(plan.forwardSteps, plan.steps.size());
    for (size_t i = 0; i < leaves.size(); ++i)
        if (const auto wanted = gradients.find(leaves[i]); wanted != gradients.end())
            Deliver(leaves[i], memoryOf(i), wanted->second);
}
} // namespace lockstep
