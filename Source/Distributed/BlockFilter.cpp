#include "Distributed/BlockFilter.h"

#include "Distributed/ReplicaSync.h"
#include "Runtime/Execution.h"

namespace lockstep
{
namespace
{
// target = scale * target + addend
void ScaleAndAddViews(NDArrayView& target, double scale, const NDArrayView* addend)
{
    if (const size_t count = target.Shape().TotalSize(); count != 0)
        BackendFor(target.Device())
            .ScaleAndAdd(target.GetDataType(), count, scale, WritableBytesOf(target),
                         addend ? BytesOf(*addend) : nullptr);
}
} // namespace

BlockFilter::BlockFilter(std::vector<Parameter> parameters) : m_parameters(std::move(parameters))
{
}

void BlockFilter::EnsureStart()
{
    m_tensors.resize(m_parameters.size());
    for (size_t i = 0; !m_hasStart && i < m_parameters.size(); ++i)
    {
        const NDArrayViewPtr value = m_parameters[i].Value();
        for (NDArrayViewPtr* tensor : {&m_tensors[i].start, &m_tensors[i].change, &m_tensors[i].velocity})
            if (!*tensor)
                *tensor = std::make_shared<NDArrayView>(0.0, value->GetDataType(), value->Shape(), value->Device());
        m_tensors[i].start->CopyFrom(*value);
    }
    m_hasStart = true;
}

void BlockFilter::Merge(const ProcessGroup& group, double momentum, double rate, bool isNesterov)
{
    EnsureStart();
    const WaitContext wait = group.For("the merge of a block");
    DeviceCollectives* collectives = group.HasPeers() ? &group.CollectivesFor(DeviceOf(m_parameters)) : nullptr;
    for (size_t i = 0; i < m_parameters.size(); ++i)
    {
        NDArrayView& change = *m_tensors[i].change;
        change.CopyFrom(*m_parameters[i].Value());
        ScaleAndAddViews(change, -1, m_tensors[i].start.get());
        if (collectives)
            collectives->StartAllReduce(WritableBytesOf(change), change.Shape().TotalSize(),
                                        ReduceTypeOf(change.GetDataType()), wait);
    }
    if (collectives)
        collectives->FinishReductions(wait);

    for (size_t i = 0; i < m_parameters.size(); ++i)
    {
        const auto& [start, change, velocity] = m_tensors[i];
        ScaleAndAddViews(*change, (1 - momentum) * rate, nullptr);
        ScaleAndAddViews(*velocity, momentum, change.get());
        NDArrayView& value = *m_parameters[i].Value();
        value.CopyFrom(*velocity);
        ScaleAndAddViews(value, isNesterov ? -1 - momentum : -1, start.get());
        m_parameters[i].RecordValueUpdate();
    }
    ShareStart(group);
    m_hasStart = false;
    EnsureStart();
}

// A start that each rank took for itself may differ, as after a warm-up on different samples.
void BlockFilter::ShareStart(const ProcessGroup& group)
{
    if (std::exchange(m_isStartShared, true))
        return;
    if (group.HasPeers())
        BroadcastParameters(group, m_parameters);
    m_hasStart = false;
    EnsureStart();
}

ValueList BlockFilter::SavedVelocities() const
{
    ValueList saved;
    saved.reserve(m_tensors.size());
    for (const Tensors& tensors : m_tensors)
        saved.emplace_back(*tensors.velocity);
    return saved;
}

BlockFilter BlockFilter::WithVelocities(const ValueList& saved) const
{
    if (saved.size() != m_parameters.size())
        ThrowRuntimeError("the learner has {} parameters, but the checkpoint is of one with {}", m_parameters.size(),
                          saved.size());
    BlockFilter filter(m_parameters);
    filter.m_tensors.resize(saved.size());
    for (size_t i = 0; i < saved.size(); ++i)
    {
        const auto& velocity = saved[i].Value<NDArrayView>();
        const Parameter& parameter = m_parameters[i];
        if (velocity.Shape() != parameter.Shape() || velocity.GetDataType() != parameter.GetDataType() ||
            velocity.IsSparse())
            ThrowRuntimeError("the block momentum of {} was saved as {}: the checkpoint is of another model",
                              Describe(parameter), Describe(velocity));
        filter.m_tensors[i].velocity = velocity.DeepClone(parameter.Value()->Device());
    }
    return filter;
}
} // namespace lockstep
