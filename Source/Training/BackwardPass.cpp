#include "Training/BackwardPass.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Traversal.h"
#include "Training/Tables.h"

#include <algorithm>

namespace lockstep
{
BackwardPass::BackwardPass(std::vector<Variable> sums, Variable counted, std::vector<Variable> graph, Replica& replica,
                           std::vector<PendingUpdate*> learners)
    : m_request{Request::Mode::Training, std::move(sums), {}, {}, {}, {std::move(counted)}}, m_graph(std::move(graph)),
      m_replica(replica), m_learners(std::move(learners)), m_device(replica.Device())
{
    m_request.sharesStatistics = m_replica.Statistics() != nullptr;
    for (PendingUpdate* learner : m_learners)
        std::ranges::copy(learner->Parameters(), std::back_inserter(m_request.leaves));
    MakeBuckets();
}

void BackwardPass::MakeBuckets()
{
    const std::vector<compiler::Gradient> planned = PlannedGradients();
    const std::vector<size_t> candidates = TablesOf(m_request, m_graph, PoolFor({}).OnlyExecutable() != nullptr);
    size_t first = 0;
    for (PendingUpdate* learner : m_learners)
    {
        const std::vector<Parameter>& parameters = learner->Parameters();
        const std::span own = std::span(planned).subspan(first, parameters.size());
        std::vector<size_t> tables;
        for (const size_t leaf : candidates)
            if (leaf >= first && leaf < first + own.size())
                tables.push_back(leaf - first);

        for (const compiler::Bucket& bucket : learner->GetUpdater().MakeBuckets(own, tables).Buckets())
            if (bucket.isTable)
                m_request.tables.push_back(first + bucket.members.front().gradient);
        first += own.size();
    }
    if (!m_request.tables.empty())
        m_pools.clear();
}

// This needs no data, so a rank that never gets any samples still lays out the same buckets as the others.
std::vector<compiler::Gradient> BackwardPass::PlannedGradients()
{
    if (const std::shared_ptr<const Executable> executable = PoolFor({}).OnlyExecutable())
        return executable->plan.gradients;

    // Without a plan, the gradient of a parameter that the graph uses later is taken to be ready sooner.
    std::vector<compiler::Gradient> gradients;
    gradients.reserve(m_request.leaves.size());
    for (const Variable& leaf : m_request.leaves)
        gradients.push_back({{leaf.GetDataType(), {leaf.GetValue()->Shape().TotalSize()}},
                             static_cast<size_t>(m_graph.end() - std::ranges::find(m_graph, leaf))});
    return gradients;
}

InvocationPool& BackwardPass::PoolFor(const ValueMap& outputs)
{
    for (InvocationPool& pool : m_pools)
    {
        const std::vector<Variable>& fetched = pool.GetRequest().outputs;
        if (fetched.size() == outputs.size() &&
            std::ranges::all_of(fetched, [&](const Variable& output) { return outputs.contains(output); }))
            return pool;
    }
    Request request = m_request;
    request.outputs = SortedKeys(outputs);
    RequireInGraph(request.outputs, m_graph);
    return m_pools.emplace_back(std::move(request), m_device, m_replica.Carried());
}

void BackwardPass::Run(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                       bool updateFollows)
{
    if (device != m_device)
        ThrowInvalidArgument("the parameters are on {}, so they cannot be trained on {}: pass their device",
                             Describe(m_device), Describe(device));
    m_replica.Synchronize();

    // A replica whose last learner has no peers connects none of its learners. Connecting may move a learner's buckets,
    // so it must be done before the pass writes to them.
    for (PendingUpdate* learner : m_learners)
        learner->GetUpdater().Synchronize();

    // The arguments and the outputs are checked before anything is sent or accumulated.
    const InvocationPool::Lease invocation = arguments.IsEmpty() ? nullptr : PoolFor(outputs).Bind(arguments);
    if (invocation)
        invocation->CheckOutputStorage(outputs);
    const SampleOrigin* origin = arguments.Origin();
    SyncBatchNorm* statistics = m_replica.Statistics();
    if (statistics && invocation)
        statistics->Begin(invocation->GetExecutable(), !origin);
    else if (statistics)
        statistics->Assist(m_replica.Positions());
    if (SamplePositions* positions = m_replica.Positions(); positions && (invocation || origin || !statistics))
    {
        const auto [minibatchStart, offset] = positions->Place(origin, invocation ? invocation->SampleCount() : 0);
        if (invocation)
            invocation->BindPositions(minibatchStart, offset,
                                      origin ? std::span(origin->positions) : std::span<const size_t>());
    }

    Totals totals;
    if (invocation)
    {
        // Only the first learner's buckets leave early, so that the collectives come in the same order as on a rank
        // without samples. Gradients that are added to earlier ones are not final, and so must wait too.
        PendingUpdate& first = *m_learners.front();
        const bool overlaps =
            updateFollows && !statistics && first.SampleCount() == 0 && first.GetUpdater().GetReducer().CanOverlap();
        try
        {
            RunPlan(*invocation, overlaps ? &first : nullptr);
            totals.samples = invocation->CountedRows();
            invocation->FetchOutputs(outputs);
            invocation->Store(Executable::Moment::AfterForward);
            invocation->Store(Executable::Moment::AfterPass);
            if (statistics)
                statistics->End();
        }
        catch (...)
        {
            if (overlaps)
                first.GetUpdater().AbandonBuckets();
            throw;
        }
    }
    totals.sweepEnd = arguments.IsSweepEnd();
    totals.dataEnd = arguments.HasNoEntries();
    totals.endsReader = m_replica.EndsTraining(arguments.Origin(), arguments.HasStreams());
    for (PendingUpdate* learner : m_learners)
        learner->Commit(m_replica, totals);
}

void BackwardPass::BindGradients(Invocation& invocation)
{
    Execution& execution = invocation.GetExecution();
    const compiler::Plan& plan = invocation.GetExecutable().plan;
    const auto countOf = [&](const compiler::RowPart& part) {
        return invocation.SizeOf(plan.gradients[part.indices].type);
    };
    size_t leaf = 0;
    for (PendingUpdate* learner : m_learners)
    {
        GradientBuckets& destination = learner->Destination();
        destination.ExpectDense();
        for (size_t i = 0; i < destination.Parameters().size(); ++i, ++leaf)
        {
            execution.BindGradient(leaf, destination.GradientMemory(i));
            if (!destination.IsTable(i))
                continue;

            // The list of rows may move while it grows, so its addresses are bound only when it has its full length.
            for (const compiler::RowPart& part : plan.rowParts)
                if (part.leaf == leaf)
                    (destination.RowsOf(i) ? *destination.RowsOf(i) : destination.ExpectRows(i, part.width))
                        .Extend(countOf(part));
            size_t done = 0;
            for (const compiler::RowPart& part : plan.rowParts)
                if (part.leaf == leaf)
                {
                    const RowList list = destination.RowsOf(i)->Listed().Part(done, countOf(part));
                    execution.BindGradient(part.rows, list.rows);
                    execution.BindGradient(part.indices, list.indices);
                    done += list.count;
                }
        }
    }
}

void BackwardPass::RunPlan(Invocation& invocation, PendingUpdate* overlapped)
{
    Execution& execution = invocation.GetExecution();
    const compiler::Plan& plan = invocation.GetExecutable().plan;
    BindGradients(invocation);

    size_t stepsDone = 0;
    if (overlapped)
    {
        overlapped->Prepare();
        const std::vector<compiler::Bucket>& buckets = overlapped->Sums().Buckets();
        // Tables come last and are left to the update, because the ranks wait for each other to agree on how to send
        // them.
        for (size_t index = 0; index < buckets.size() && !buckets[index].isTable; ++index)
        {
            size_t ready = stepsDone;
            for (const compiler::Bucket::Member& member : buckets[index].members)
                ready = std::max(ready, plan.gradients[member.gradient].readyAfter);
            execution.Run(std::exchange(stepsDone, ready), ready);
            overlapped->GetUpdater().SendBucket(index);
        }
    }
    if (SyncBatchNorm* statistics = m_replica.Statistics())
        statistics->Run(invocation);
    else
        execution.Run(stepsDone, plan.steps.size());

    for (PendingUpdate* learner : m_learners)
    {
        std::byte* criteria = learner->Destination().Criteria().Data();
        for (size_t i = 0; i < m_request.sums.size(); ++i)
            CopyBytes({criteria + i * sizeof(double), m_device}, invocation.Sum(i), sizeof(double));
    }
}
} // namespace lockstep
