#include "Distributed/BlockFilter.h"

#include "Distributed/ReplicaSync.h"
#include "Runtime/Execution.h"
#include "Tensor/DeferredElements.h"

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
    if (!m_hasStart)
        StartBlock();
}

void BlockFilter::StartBlock()
{
    m_tensors.resize(m_parameters.size());
    for (size_t i = 0; i < m_parameters.size(); ++i)
    {
        const NDArrayViewPtr value = m_parameters[i].Value();
        for (NDArrayViewPtr* tensor : {&m_tensors[i].start, &m_tensors[i].change, &m_tensors[i].velocity})
            if (!*tensor)
                *tensor = std::make_shared<NDArrayView>(0.0, value->GetDataType(), value->Shape(), value->Device());
        m_tensors[i].start->CopyFrom(*value);
    }
    m_hasStart = true;
}

// The all-reduce of each parameter's term starts at once, and runs while the next term is prepared.
void BlockFilter::AllReduce(const ProcessGroup& group, const std::function<NDArrayView&(size_t parameter)>& prepareTerm)
{
    const WaitContext wait = group.WaitContextFor("the merge of a block");
    DeviceCollectives* collectives = group.HasPeers() ? &group.CollectivesFor(DeviceOf(m_parameters)) : nullptr;
    for (size_t i = 0; i < m_parameters.size(); ++i)
        if (NDArrayView& term = prepareTerm(i); collectives)
            collectives->StartAllReduce(WritableBytesOf(term), term.Shape().TotalSize(),
                                        ReduceTypeOf(term.GetDataType()), wait);
    if (collectives)
        collectives->FinishReductions(wait);
}

void BlockFilter::Average(const ProcessGroup& group, double weight)
{
    AllReduce(group, [&](size_t i) -> NDArrayView& {
        ScaleAndAddViews(*m_parameters[i].Value(), weight, nullptr);
        return *m_parameters[i].Value();
    });
    for (Parameter& parameter : m_parameters)
        parameter.RecordValueUpdate();
}

void BlockFilter::Merge(const ProcessGroup& group, double momentum, double rate, bool isNesterov)
{
    EnsureStart();
    AllReduce(group, [&](size_t i) -> NDArrayView& {
        NDArrayView& change = *m_tensors[i].change;
        change.CopyFrom(*m_parameters[i].Value());
        ScaleAndAddViews(change, -1, m_tensors[i].start.get());
        return change;
    });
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
    StartBlock();
}

// The ranks may have started from different values, for example after a warm-up on different samples.
void BlockFilter::ShareStart(const ProcessGroup& group)
{
    if (std::exchange(m_isStartShared, true))
        return;
    if (group.HasPeers())
        BroadcastParameters(group, m_parameters);
    StartBlock();
}

ValueList BlockFilter::SavedVelocities(Values values) const
{
    ValueList saved;
    saved.reserve(m_tensors.size());
    for (const Tensors& tensors : m_tensors)
        saved.push_back(StoredTensor(tensors.velocity, values));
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
        const auto memory =
            std::make_shared<Storage>(ByteSize(velocity.GetDataType(), velocity.Shape()), parameter.Value()->Device());
        filter.m_tensors[i].velocity = ViewOfStorage(velocity.GetDataType(), velocity.Shape(), memory);
        CopyOnDelivery(filter.m_tensors[i].velocity, velocity);
    }
    return filter;
}
} // namespace lockstep
