#include "Training/Communicator.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

namespace lockstep
{
Communicator::Communicator(const Job& job) : m_collectives(job.collectives), m_timeout(DefaultTimeout())
{
    for (size_t rank = 0; rank < job.hosts.size(); ++rank)
        m_workers.insert({rank, ToWide(job.hosts[rank])});
    m_current = {m_collectives->Rank(), ToWide(job.hosts[m_collectives->Rank()])};
}

void Communicator::AggregateInPlace(const std::vector<NDArrayViewPtr>& values, const WorkerSet& /*sendToWorkers*/)
{
    // All are checked before the transport takes hold of any.
    std::vector<std::byte*> memory;
    for (const NDArrayViewPtr& value : values)
    {
        if (!value)
            ThrowInvalidArgument("AggregateInPlace: value {} is null", memory.size());
        memory.push_back(WritableBytesOf(*value));
    }
    const Team team{m_collectives, m_timeout};
    for (size_t i = 0; team.HasPeers() && i < values.size(); ++i)
    {
        Reducer& reducer = team.ReducerOf(values[i]->Device());
        reducer.StartAllReduce(memory[i], values[i]->Shape().TotalSize(), values[i]->GetDataType(),
                               team.For("AggregateInPlace"));
        if (i + 1 == values.size() || values[i + 1]->Device() != values[i]->Device())
            reducer.FinishAllReduces(team.For("AggregateInPlace"));
    }
}

void Communicator::Concatenate(const std::vector<NDArrayViewPtr>& input, std::vector<NDArrayViewPtr>& output,
                               const WorkerSet& /*sendToWorkers*/)
{
    if (!std::ranges::all_of(input,
                             [](const auto& view) { return view && !view->IsSparse() && !IsGpu(view->Device()); }))
        ThrowInvalidArgument("Concatenate: every input must be a dense view on the CPU");
    const std::vector<NDArrayViewPtr> parts(input.begin(), input.end()); // The two may be one vector.
    output.resize(parts.size());
    for (size_t i = 0; i < parts.size(); ++i)
    {
        const DataType element = parts[i]->GetDataType();
        const NDShape shape{parts[i]->Shape().TotalSize() * m_workers.size()};
        NDArrayViewPtr& all = output[i];
        if (!all || all == parts[i] || all->GetDataType() != element || all->Shape().TotalSize() != shape.TotalSize() ||
            IsGpu(all->Device()))
            all = std::make_shared<NDArrayView>(element, shape, DeviceDescriptor::CPUDevice());
        m_collectives->AllGather({BytesOf(*parts[i]), ByteSize(element, parts[i]->Shape())},
                                 {WritableBytesOf(*all), ByteSize(element, shape)}, {m_timeout, "Concatenate"});
    }
}

void Communicator::Barrier()
{
    m_collectives->Barrier({m_timeout, "Barrier"});
}

Team TeamOf(const CNTK::DistributedCommunicatorPtr& communicator)
{
    if (!communicator)
        return {};
    const auto* builtIn = dynamic_cast<const Communicator*>(communicator.get());
    if (!builtIn)
        ThrowNotSupportedYet("a data-parallel learner over a program's own communicator");
    return {builtIn->GetCollectives(), DefaultTimeout()};
}
} // namespace lockstep

namespace CNTK
{
using lockstep::JoinJob;

DistributedCommunicatorPtr InitializeDistributed()
{
    static const auto world = std::make_shared<lockstep::Communicator>(JoinJob());
    return world;
}

DistributedCommunicatorPtr MPICommunicator(size_t /*packThresholdSizeInBytes*/, bool useFP16AllReduce)
{
    if (useFP16AllReduce)
        lockstep::ThrowNotSupportedYet("summing in half precision");
    return InitializeDistributed();
}

void DistributedCommunicator::Concatenate(const std::vector<NDArrayViewPtr>& /*input*/,
                                          std::vector<NDArrayViewPtr>& /*output*/,
                                          const std::unordered_set<DistributedWorkerDescriptor>& /*sendToWorkers*/)
{
    lockstep::ThrowLogicError("this communicator does not override Concatenate");
}

void DistributedCommunicator::Finalize()
{
    lockstep::LeaveJob();
}

size_t WorkerRank()
{
    return JoinJob().collectives->Rank();
}

size_t WorkerCount()
{
    return JoinJob().collectives->Size();
}

size_t LocalWorkerRank()
{
    return JoinJob().localRank;
}
} // namespace CNTK
