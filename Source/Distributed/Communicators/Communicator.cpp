#include "Distributed/Communicators/Communicator.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Distributed/Communicators/Concatenation.h"
#include "Distributed/ObjectCollectives.h"

#include <algorithm>

namespace lockstep
{
namespace
{
using Views = std::vector<NDArrayViewPtr>;

void RequireViews(const Views& views, const char* call)
{
    if (const auto null = std::ranges::find(views, nullptr); null != views.end())
        ThrowInvalidArgument("{}: value {} is null", call, null - views.begin());
}

NDArrayViewPtr DenseCopyOf(const NDArrayView& view)
{
    auto copy = std::make_shared<NDArrayView>(view.GetDataType(), view.Shape(), view.Device());
    copy->CopyFrom(view);
    return copy;
}

// A device's collectives, such as NCCL, neither compare the ranks' calls nor tell who is late. So the hosts compare
// first.
void CompareDeviceCalls(const ProcessGroup& group, const Views& views, const char* call)
{
    if (std::ranges::all_of(views,
                            [](const NDArrayViewPtr& view) { return view->Device() == DeviceDescriptor::CPUDevice(); }))
        return;
    std::string description;
    for (const NDArrayViewPtr& view : views)
        description += fmt::format("{} {}s on a {}\n", view->Shape().TotalSize(), DataTypeName(view->GetDataType()),
                                   ToUtf8(DeviceKindName(view->Device().Type())));
    RequireSameLines(group, description, call, fmt::format("the ranks pass different values to {}", call));
}
} // namespace

Communicator::Communicator(const Job& job)
    : m_collectives(job.collectives), m_network(job.network), m_timeout(DefaultTimeout()),
      m_current{m_collectives->Rank(), ToWide(job.hosts[m_collectives->Rank()])}
{
    for (size_t rank = 0; rank < job.hosts.size(); ++rank)
        m_workers.insert({rank, ToWide(job.hosts[rank])});
}

Communicator::Communicator(const Communicator& parent, const std::vector<CNTK::DistributedWorkerDescriptor>& members)
    : m_timeout(parent.m_timeout), m_workers(members.begin(), members.end()), m_current(parent.m_current)
{
    std::vector<size_t> ranks(members.size());
    std::ranges::transform(members, ranks.begin(), &CNTK::DistributedWorkerDescriptor::m_globalRank);
    m_collectives = m_network = std::make_shared<LinkCollectives>(*parent.m_network, std::move(ranks));
}

CNTK::DistributedCommunicatorPtr Communicator::SubGroup(const WorkerSet& subGroupWorkers) const
{
    std::vector members(subGroupWorkers.begin(), subGroupWorkers.end());
    std::ranges::sort(members, {}, &CNTK::DistributedWorkerDescriptor::m_globalRank);
    for (const CNTK::DistributedWorkerDescriptor& member : members)
        if (!m_workers.contains(member))
            ThrowInvalidArgument("SubGroup: rank {} on '{}' is not one of this communicator's Workers()",
                                 member.m_globalRank, ToUtf8(member.m_hostId));
    return subGroupWorkers.contains(m_current) ? std::make_shared<Communicator>(*this, members) : nullptr;
}

void Communicator::Sum(const Views& values, const char* call)
{
    // Every view is checked for being writable before the first reduction starts.
    std::vector<std::byte*> memory(values.size());
    std::ranges::transform(values, memory.begin(), [](const NDArrayViewPtr& view) { return WritableBytesOf(*view); });
    const ProcessGroup group{m_collectives, m_timeout};
    if (!group.HasPeers())
        return;
    CompareDeviceCalls(group, values, call);
    for (size_t i = 0; i < values.size(); ++i)
    {
        DeviceCollectives& collectives = group.CollectivesFor(values[i]->Device());
        collectives.StartAllReduce(memory[i], values[i]->Shape().TotalSize(), ReduceTypeOf(values[i]->GetDataType()),
                                   group.WaitContextFor(call));
        if (i + 1 == values.size() || values[i + 1]->Device() != values[i]->Device())
            collectives.FinishReductions(group.WaitContextFor(call));
    }
}

void Communicator::AggregateInPlace(const Views& values, const WorkerSet& /*sendToWorkers*/)
{
    RequireViews(values, "AggregateInPlace");
    Sum(values, "AggregateInPlace");
}

void Communicator::Aggregate(const Views& values, Views& outputValues, const WorkerSet& /*sendToWorkers*/)
{
    RequireViews(values, "Aggregate");
    if (!outputValues.empty() && outputValues.size() != values.size())
        ThrowInvalidArgument("Aggregate: there are {} values but {} outputs: pass as many, or none", values.size(),
                             outputValues.size());
    outputValues.resize(values.size());
    Views sums(values.size());
    for (size_t i = 0; i < values.size(); ++i)
    {
        const NDArrayViewPtr& given = outputValues[i];
        if (given && (given->IsReadOnly() || given->GetDataType() != values[i]->GetDataType() ||
                      !HaveSameExtents(given->Shape(), values[i]->Shape())))
            ThrowInvalidArgument("Aggregate: output {} must be writable, with the shape {} and the type of its value",
                                 i, Describe(values[i]->Shape()));
        sums[i] = DenseCopyOf(*values[i]);
    }
    Sum(sums, "Aggregate");
    for (size_t i = 0; i < sums.size(); ++i)
    {
        if (outputValues[i])
            outputValues[i]->CopyFrom(*sums[i]);
        else
            outputValues[i] = sums[i];
    }
}

void Communicator::AllReduceSparseBlockColumn(Views& values)
{
    Aggregate(values, values, m_workers);
}

void Communicator::Concatenate(const Views& input, Views& output, const WorkerSet& /*sendToWorkers*/)
{
    RequireViews(input, "Concatenate");
    if (std::ranges::any_of(input, &NDArrayView::IsSparse))
        ThrowInvalidArgument("Concatenate: every input must be dense");
    const ProcessGroup group{m_collectives, m_timeout};
    CompareDeviceCalls(group, input, "Concatenate");
    const Views parts(input.begin(),
                      input.end()); // This is a copy, because `input` and `output` may be the same vector.
    output.resize(parts.size());
    for (size_t i = 0; i < parts.size(); ++i)
    {
        const DataType element = parts[i]->GetDataType();
        const NDShape shape{parts[i]->Shape().TotalSize() * m_workers.size()};
        NDArrayViewPtr& all = output[i];
        if (!all || all == parts[i] || all->GetDataType() != element || all->Shape().TotalSize() != shape.TotalSize() ||
            all->Device() != parts[i]->Device())
            all = std::make_shared<NDArrayView>(element, shape, parts[i]->Device());
        group.CollectivesFor(all->Device())
            .AllGather({BytesOf(*parts[i]), ByteSize(element, parts[i]->Shape())},
                       {WritableBytesOf(*all), ByteSize(element, shape)}, group.WaitContextFor("Concatenate"));
    }
}

void Communicator::Concatenate(const std::vector<CNTK::ValuePtr>& values, std::vector<CNTK::ValuePtr>& outputValues,
                               const WorkerSet& /*sendToWorkers*/)
{
    std::vector<CNTK::ValuePtr> joined;
    joined.reserve(values.size());
    for (const CNTK::ValuePtr& value : values)
        joined.push_back(JoinMinibatch(AllGather({m_collectives, m_timeout}, PartOfMinibatch(value), "Concatenate"),
                                       value ? value->Device() : DeviceDescriptor::UseDefaultDevice()));
    outputValues = std::move(joined);
}

void Communicator::Gather(const CNTK::Dictionary& input, std::vector<CNTK::DictionaryPtr>& output,
                          const WorkerSet& /*sendToWorkers*/)
{
    std::vector<CNTK::Dictionary> all = AllGather({m_collectives, m_timeout}, input, "Gather");
    output.clear();
    for (CNTK::Dictionary& dictionary : all)
        output.push_back(std::make_shared<CNTK::Dictionary>(std::move(dictionary)));
}

void Communicator::Barrier()
{
    m_collectives->Barrier({m_timeout, "Barrier"});
}
} // namespace lockstep
