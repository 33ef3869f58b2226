#include "Distributed/SyncBatchNorm.h"

#include "Base/Errors.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ReplicaSync.h"

#include <boost/container_hash/hash.hpp>

#include <algorithm>

namespace lockstep
{
namespace
{
constexpr const char* Normalizing = "the batch normalization of TrainMinibatch or ComputeGradients";

const ir::External* SumOverRanksAt(const compiler::Step& step)
{
    const auto* external = std::get_if<ir::External>(&step.instruction.operation);
    return external && external->role == ir::External::Role::SumOverRanks ? external : nullptr;
}
} // namespace

SyncBatchNorm::SyncBatchNorm(std::vector<Variable> graph, const DeviceDescriptor& device)
    : m_graph(std::move(graph)), m_zeros(device)
{
}

void SyncBatchNorm::ExchangeReports(const Report& own)
{
    m_leader.reset();
    if (!m_group.HasPeers())
        return m_reports.assign(1, own);
    MergeCoordinator::Await(m_group, Normalizing);
    m_group.collectives->AllGatherInto(m_reports, own, m_group.For(Normalizing));

    const auto first = std::ranges::find_if(m_reports, &Report::IsBusy);
    for (auto other = first; other != m_reports.end(); ++other)
        if (other->IsBusy() && other->digest != first->digest)
            ThrowRuntimeError("ranks {} and {} do not normalize the same layers in the same order: fetch the same "
                              "outputs on every rank",
                              first - m_reports.begin(), other - m_reports.begin());
    if (first == m_reports.end() || std::ranges::all_of(m_reports, &Report::IsBusy))
        return;

    m_leader = static_cast<size_t>(first - m_reports.begin());
    m_sums.resize(first->sums);
    m_targets.resize(first->targets);
    m_group.collectives->Broadcast(std::as_writable_bytes(std::span(m_sums)), *m_leader, m_group.For(Normalizing));
    m_group.collectives->Broadcast(std::as_writable_bytes(std::span(m_targets)), *m_leader, m_group.For(Normalizing));
}

void SyncBatchNorm::Begin(const Executable& executable, bool isHandFed)
{
    for (const compiler::Scan& scan : executable.plan.scans)
        if (std::ranges::any_of(std::span(executable.plan.steps).subspan(scan.steps.begin, scan.steps.Size()),
                                SumOverRanksAt))
            ThrowInvalidArgument("a batch normalization inside a recurrence cannot be synchronized");
    size_t digest = 0;
    m_sums.clear();
    for (const compiler::Step& step : executable.plan.steps)
        if (const ir::External* sum = SumOverRanksAt(step))
        {
            const ir::Type& type = step.instruction.outputs.front();
            m_sums.push_back({type.RowSize(), static_cast<size_t>(ReduceTypeOf(type.element))});
            boost::hash_combine(digest, std::tuple(sum->call, sum->index, type.RowBytes()));
        }
    m_targets.clear();
    for (const Executable::Store& store : executable.stores)
        if (store.moment == Executable::Moment::AfterForward)
            m_targets.push_back(static_cast<size_t>(std::ranges::find(m_graph, store.target) - m_graph.begin()));
    ExchangeReports({isHandFed ? State::BusyAndHandFed : State::Busy, m_sums.size(), m_targets.size(), digest});
}

void SyncBatchNorm::Run(Invocation& invocation)
{
    Execution& execution = invocation.GetExecution();
    const std::vector<compiler::Step>& steps = invocation.GetExecutable().plan.steps;
    const DeviceDescriptor& device = invocation.Device();
    size_t done = 0;
    for (size_t i = 0; i < steps.size(); ++i)
    {
        if (!SumOverRanksAt(steps[i]))
            continue;
        execution.Run(std::exchange(done, i + 1), i);
        const KernelCall call = execution.CallOf(steps[i]);
        const ir::Type& type = steps[i].instruction.outputs.front();
        CopyBytes({call.outputs[0], device}, {call.inputs[0], device}, type.RowBytes());
        m_group.AllReduce(device, call.outputs[0], type.RowSize(), ReduceTypeOf(type.element),
                          m_group.For(Normalizing));
    }
    execution.Run(done, steps.size());
}

void SyncBatchNorm::End()
{
    if (!m_leader)
        return;
    for (const size_t target : m_targets)
        BroadcastValue(m_group, m_graph.at(target), *m_leader, Normalizing);
}

void SyncBatchNorm::AddZeros(SamplePositions* positions)
{
    if (!m_leader)
        return;
    if (positions && m_reports[*m_leader].state == State::BusyAndHandFed)
        positions->Answer();
    for (const Sum& sum : m_sums)
    {
        const auto reduceType = static_cast<ReduceType>(sum.reduceType);
        std::byte* zeros = m_zeros.Reserve(sum.count * SizeOf(reduceType));
        ZeroBytes({zeros, m_zeros.Device()}, sum.count * SizeOf(reduceType));
        m_group.AllReduce(m_zeros.Device(), zeros, sum.count, reduceType, m_group.For(Normalizing));
    }
    End();
}

void SyncBatchNorm::Assist(SamplePositions* positions)
{
    ExchangeReports({State::Idle, 0, 0, 0});
    AddZeros(positions);
}

void SyncBatchNorm::Settle(SamplePositions* positions)
{
    do
    {
        ExchangeReports({State::Settled, 0, 0, 0});
        AddZeros(positions);
    } while (std::ranges::count(m_reports, State::Settled, &Report::state) != std::ssize(m_reports));
}
} // namespace lockstep
