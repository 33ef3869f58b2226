#include "Training/TrainingStep.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Traversal.h"
#include "Training/DataParallelLearner.h"
#include "Training/PendingUpdate.h"
#include "Training/Tables.h"

#include <algorithm>

namespace lockstep
{
TrainingStep::TrainingStep(std::vector<Variable> sums, Variable counted, std::vector<Variable> graph,
                           std::vector<CNTK::LearnerPtr> learners)
    : m_request{Request::Mode::Training, std::move(sums), {}, {}, {}, {std::move(counted)}}, m_graph(std::move(graph)),
      m_learners(std::move(learners)), m_device(DeviceOf(m_learners.front()->Parameters())),
      m_replica(std::make_shared<Replica>(m_graph, m_learners))
{
    m_request.sharesStatistics = m_replica->Statistics() != nullptr;
    for (const CNTK::LearnerPtr& learner : m_learners)
        m_request.leaves.insert(m_request.leaves.end(), learner->Parameters().begin(), learner->Parameters().end());

    MakeBuckets();
    for (const CNTK::LearnerPtr& learner : m_learners)
        Access::Pending(*learner)->Attach(m_replica);
}

void TrainingStep::MakeBuckets()
{
    const std::vector<compiler::Gradient> planned = PlannedGradients();
    const std::vector<size_t> candidates = TablesOf(m_request, m_graph, PoolFor({}).OnlyExecutable() != nullptr);
    size_t first = 0;
    for (const CNTK::LearnerPtr& learner : m_learners)
    {
        const std::vector<Parameter>& parameters = learner->Parameters();
        const std::span own = std::span(planned).subspan(first, parameters.size());
        std::vector<size_t> tables;
        for (const size_t leaf : candidates)
            if (leaf >= first && leaf < first + own.size())
                tables.push_back(leaf - first);

        // The first trainer to use a learner decides, and the learner has the last word.
        auto* const builtIn = dynamic_cast<TeamLearner*>(learner.get());
        std::shared_ptr<PendingUpdate>& pending = Access::Pending(*learner);
        if (!pending)
            pending = std::make_shared<PendingUpdate>(
                *learner, GradientBuckets(parameters, builtIn ? builtIn->PlanBuckets(own, tables)
                                                              : CutIntoBuckets(own, 1, tables)));
        for (const compiler::Bucket& bucket : pending->Sums().Buckets())
            if (bucket.isTable)
                m_request.tables.push_back(first + bucket.members.front().gradient);
        first += own.size();
    }
    if (!m_request.tables.empty())
        m_pools.clear();
}

// This needs no data, so even a rank that never gets any cuts the same buckets.
std::vector<compiler::Gradient> TrainingStep::PlannedGradients()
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

InvocationPool& TrainingStep::PoolFor(const ValueMap& outputs)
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
    return m_pools.emplace_back(std::move(request), m_device, m_replica->Carried());
}

void TrainingStep::ComputeGradients(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                                    bool updateFollows)
{
    if (device != m_device)
        ThrowInvalidArgument("the parameters are on {}, so they cannot be trained on {}: pass their device",
                             Describe(m_device), Describe(device));
    m_replica->Synchronize();

    // Whatever can be wrong with the call is found before anything is sent or accumulated.
    const InvocationPool::Lease invocation = arguments.IsEmpty() ? nullptr : PoolFor(outputs).Bind(arguments);
    if (invocation)
        invocation->CheckOutputStorage(outputs);
    const SampleOrigin* origin = arguments.Origin();
    SyncBatchNorm* statistics = m_replica->Statistics();
    if (statistics && invocation)
        statistics->Begin(invocation->GetExecutable(), !origin);
    else if (statistics)
        statistics->Assist(m_replica->Positions());
    if (SamplePositions* positions = m_replica->Positions(); positions && (invocation || origin || !statistics))
    {
        const auto [minibatchStart, offset] = positions->Place(origin, invocation ? invocation->SampleCount() : 0);
        if (invocation)
            invocation->BindPositions(minibatchStart, offset,
                                      origin ? std::span(origin->positions) : std::span<const size_t>());
    }

    Totals totals;
    if (invocation)
    {
        // Only the first learner, so that the collectives come in the same order as on a rank without samples.
        DataParallelLearner* first = Access::Pending(*m_learners.front())->DataParallel();
        const bool sendsEarly = updateFollows && !statistics && first && first->CanSendEarly() &&
                                Access::Pending(*first)->SampleCount() == 0;
        try
        {
            Run(*invocation, sendsEarly ? first : nullptr);
            totals.samples = invocation->CountedRows();
            invocation->FetchOutputs(outputs);
            invocation->Store(Executable::Moment::AfterForward);
            invocation->Store(Executable::Moment::AfterPass);
            if (statistics)
                statistics->End();
        }
        catch (...)
        {
            if (sendsEarly)
                first->AbandonStep(Access::Pending(*first)->Sums());
            throw;
        }
    }
    totals.sweepEnd = arguments.IsSweepEnd();
    totals.dataEnd = arguments.HasNoEntries();
    totals.endsReader = m_replica->EndsTraining(arguments.Origin(), arguments.HasStreams());
    for (const CNTK::LearnerPtr& learner : m_learners)
        Access::Pending(*learner)->Commit(*m_replica, totals);
}

void TrainingStep::BindGradients(Invocation& invocation)
{
    Execution& execution = invocation.GetExecution();
    const compiler::Plan& plan = invocation.GetExecutable().plan;
    const auto countOf = [&](const compiler::RowPart& part) {
        return invocation.SizeOf(plan.gradients[part.indices].type);
    };
    size_t leaf = 0;
    for (const CNTK::LearnerPtr& learner : m_learners)
    {
        GradientBuckets& destination = Access::Pending(*learner)->Destination();
        destination.ExpectDense();
        for (size_t i = 0; i < destination.Parameters().size(); ++i, ++leaf)
        {
            execution.BindGradient(leaf, destination.GradientMemory(i));
            if (!destination.IsTable(i))
                continue;

            // The list may move while it grows, so it is bound afterwards.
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

void TrainingStep::Run(Invocation& invocation, DataParallelLearner* sendEarly)
{
    Execution& execution = invocation.GetExecution();
    const compiler::Plan& plan = invocation.GetExecutable().plan;
    BindGradients(invocation);

    size_t stepsDone = 0;
    if (sendEarly)
    {
        PendingUpdate& pending = *Access::Pending(*sendEarly);
        pending.Prepare();
        for (const compiler::Bucket& bucket : pending.Sums().Buckets())
        {
            if (bucket.isTable) // These come last, and make the ranks wait for each other.
                break;
            size_t ready = stepsDone;
            for (const compiler::Bucket::Member& member : bucket.members)
                ready = std::max(ready, plan.gradients[member.gradient].readyAfter);
            execution.Run(std::exchange(stepsDone, ready), ready);
            sendEarly->SendNextBucket(pending.Sums());
        }
    }
    if (SyncBatchNorm* statistics = m_replica->Statistics())
        statistics->Run(invocation);
    else
        execution.Run(stepsDone, plan.steps.size());

    for (const CNTK::LearnerPtr& learner : m_learners)
    {
        std::byte* criteria = Access::Pending(*learner)->Destination().Criteria().Data();
        for (size_t i = 0; i < m_request.sums.size(); ++i)
            CopyBytes({criteria + i * sizeof(double), m_device}, invocation.Sum(i), sizeof(double));
    }
}

bool TrainingStep::Train(const Arguments& arguments, ValueMap& outputs, const DeviceDescriptor& device)
{
    ComputeGradients(arguments, outputs, device, true);
    bool anyUpdated = false;
    for (const CNTK::LearnerPtr& learner : m_learners)
        anyUpdated = Access::Pending(*learner)->Apply(*learner) || anyUpdated;
    return anyUpdated;
}
} // namespace lockstep
