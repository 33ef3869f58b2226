#include "Training/Replica.h"

#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ObjectCollectives.h"
#include "Distributed/ReplicaSync.h"
#include "Execution/Invocation/CarriedState.h"
#include "Graph/PrimitiveFunction.h"
#include "Graph/Traversal.h"

#include <fmt/core.h>

namespace lockstep
{
namespace
{
// A rank cannot wait for the others' samples if the ranks step apart. That may also be so under a distributed learner
// that the program wrote.
BatchScope ScopeOf(const std::vector<Updater*>& updaters)
{
    BatchScope scope = EnvironmentAsksForPerRankStatistics() ? BatchScope::PerRank : BatchScope::AllRanks;
    for (Updater* updater : updaters)
    {
        const ReducerContext& context = updater->Context();
        if (!context.group.HasPeers() || updater->GetReducer().IsAsynchronous())
            return BatchScope::Local;
        if (context.options.perRankStatistics)
            scope = BatchScope::PerRank;
        else if (!context.options.synchronizeBatchNormalization && scope == BatchScope::AllRanks)
            scope = BatchScope::AllRanksButBatchNormalization;
    }
    return scope;
}

size_t VirtualWorkersOf(const std::vector<Updater*>& updaters)
{
    const size_t count = updaters.front()->CheckedVirtualWorkers();
    for (const Updater* updater : updaters)
        if (updater->CheckedVirtualWorkers() != count)
            ThrowInvalidArgument(
                "CreateTrainer: the learners differ in their numbers of virtual workers, but share their minibatches");
    return count;
}

std::vector<Variable> RunningStatisticsOf(const std::vector<Variable>& graph)
{
    constexpr std::array<size_t, 2> meanAndVariance{3, 4};
    std::vector<Variable> statistics;
    for (const CNTK::FunctionPtr& function : NestedFunctionsOf(graph))
    {
        if (function->IsBlock() || function->OpName() != L"BatchNormalization")
            continue;
        const std::vector<Variable> operands = function->Inputs();
        for (const size_t index : meanAndVariance)
            if (index < operands.size() && operands[index].IsConstant())
                statistics.push_back(operands[index]);
    }
    return statistics;
}
} // namespace

Replica::Replica(const std::vector<Variable>& graph, std::vector<Updater*> updaters)
    : m_updaters(std::move(updaters)), m_aggregator(m_updaters.front()), m_randomFunctions(RandomFunctionsOf(graph)),
      m_virtualWorkers(VirtualWorkersOf(m_updaters)),
      m_scope(m_virtualWorkers != 0 ? BatchScope::AllRanks : ScopeOf(m_updaters)),
      m_minibatch(graph, m_updaters.size()), m_carried(std::make_shared<CarriedState>()),
      m_keptCriteria(2 * sizeof(double), DeviceOf(m_aggregator->Context().learner.Parameters()))
{
    for (const Variable& variable : graph)
        if (variable.IsParameter())
            m_parameters.emplace_back(variable);
        else if (variable.IsConstant())
            m_constants.push_back(variable);
    m_runningStatistics = RunningStatisticsOf(graph);
    m_description = DescribeParameters(m_parameters) + fmt::format("{} random operators\n", m_randomFunctions.size());
    for (Updater* updater : m_updaters)
    {
        const ReducerContext& context = updater->Context();
        if (context.distributed && context.distributed->IsMetricAggregator())
        {
            m_aggregator = updater;
            m_isAggregatorChosen = true;
        }
        if (!updater->HasGroup())
            continue;
        m_grouped.push_back(updater);
        m_group = context.group;
        m_description += updater->Description();
    }
    m_isAsynchronous =
        std::ranges::all_of(m_updaters, [](Updater* updater) { return updater->GetReducer().IsAsynchronous(); });
    if (!m_randomFunctions.empty())
        m_positions.emplace(m_group);
    m_description += fmt::format("per-rank statistics {}, synchronized batch normalization {}\n",
                                 m_scope == BatchScope::PerRank, m_scope == BatchScope::AllRanks);
}

ProcessGroup Replica::CheckpointGroup() const
{
    if (m_updaters.front()->HasGroup())
        return m_updaters.front()->Context().group;
    return ProcessGroupOf(Distributed() ? CNTK::InitializeDistributed() : nullptr);
}

void Replica::RequireSameModel() const
{
    if (!m_isSynchronized && m_group.HasPeers())
        RequireSameDescription(m_group, m_description);
}

ReducerContext& Replica::StopContext() const
{
    const auto connected =
        std::ranges::find_if(m_grouped, [](Updater* updater) { return updater->Context().group.HasPeers(); });
    return (connected == m_grouped.end() ? m_aggregator : *connected)->Context();
}

void Replica::PollForStop()
{
    ReducerContext& context = StopContext();
    if (context.group.HasPeers())
        return;
    const ProcessGroup group = context.distributed && !Aggregator().HasGroup() ? CheckpointGroup() : ProcessGroup();
    context.anyRankWasSignalled = IsTrueOnAnyRank(group, StopSignals::HaveArrived(), "asking whether to stop");
}

void Replica::ListenForStop()
{
    if (!m_stopSignals)
        m_stopSignals.emplace();
}

void Replica::CatchUp()
{
    for (Updater* updater : m_grouped)
        if (updater->GetReducer().IsAsynchronous())
        {
            Synchronize();
            updater->GetReducer().CatchUp();
        }
}

void Replica::Begin(const SampleOrigin* origin, WholeMinibatch::Next next)
{
    if (const GradientTerms* terms = m_updaters.front()->Context().terms.get())
        m_minibatch.Begin(terms->Group(), Device(), origin, next, &terms->GetParts());
    else
        m_minibatch.Begin(m_group.AtStep(Step()), Device(), origin, next);
}

WholeMinibatch& Replica::BeginSharedPass(const SampleOrigin* origin, bool updateFollows)
{
    Begin(origin, updateFollows ? WholeMinibatch::Next::AllUpdates : WholeMinibatch::Next::Unknown);
    return m_minibatch;
}

void Replica::JoinSharedPass()
{
    if (!m_minibatch.AwaitPass())
        return;
    for (Updater* updater : m_updaters)
        if (GradientTerms* terms = updater->Context().terms.get())
        {
            terms->BeginPass();
            terms->PassWithoutSamples();
        }
    m_minibatch.JoinPass(Positions());
}

// In a shared pass, a rank without samples has already answered the others' exchange of counts, if there was one.
std::optional<SamplePositions::Placement> Replica::PlaceSamples(const SampleOrigin* origin, size_t samples,
                                                                bool isShared)
{
    SamplePositions* positions = Positions();
    if (!positions || (isShared && samples == 0 && !origin))
        return std::nullopt;
    return positions->Place(origin, samples);
}

SamplePositions* Replica::Positions()
{
    if (!m_positions)
        return nullptr;
    // Asynchronous ranks never exchange their counts. Each gets a range of positions, or they would all draw the same
    // numbers.
    constexpr size_t positionsPerRank = size_t{1} << 40;
    const bool isWarmingUp = IsWarmingUp();
    m_positions->SetAlone(isWarmingUp || m_isAsynchronous,
                          m_isAsynchronous && !isWarmingUp ? m_group.Rank() * positionsPerRank : 0);
    m_positions->SetStep(Step());
    return &*m_positions;
}

bool Replica::EndsTraining(const SampleOrigin* origin, bool isPassedAsStreams) const
{
    // A rank that passes its empty share as null values cannot tell that the minibatch was the last.
    return origin && origin->isLast && !m_isInSession &&
           (isPassedAsStreams || (origin->minibatch.Size() >= m_group.Size() && !origin->hasEmptyShares));
}

void Replica::PrepareUpdate()
{
    m_group.step = Step();
    if (!m_isAsynchronous)
        MergeCoordinator::Await(m_group, "the exchange of gradients");
    while (m_hasSharedPasses && !m_minibatch.TakeAgreedUpdate())
    {
        Begin(nullptr, WholeMinibatch::Next::OneUpdate);
        JoinSharedPass();
    }
    if (SamplePositions* positions = Positions())
        positions->JoinUntilUpdate();
}

void Replica::Resume(const SamplePositions::Progress& positions)
{
    if (m_positions)
        m_positions->Resume(positions);
    m_restoredStamps.resize(m_constants.size());
    std::ranges::transform(m_constants, m_restoredStamps.begin(), &Variable::CurrentValueTimeStamp);
}

void Replica::NoteUpdate(const Updater& updater, size_t samples, size_t ownSamples, const GradientBuckets& sums)
{
    if (&updater == m_aggregator || !m_isAggregatorChosen)
        Report(samples, sums);
    if (&updater == m_updaters.back() && m_progress)
        m_progress->Add(m_previousSamples, ownSamples, *m_previousCriteria);
}

void Replica::Report(size_t samples, const GradientBuckets& sums)
{
    m_previousSamples = samples;
    m_previousCriteria = &sums.Criteria();
    if (m_group.HasPeers()) // The reducer sums the criteria in place.
        KeepCriteria();
}

void Replica::KeepCriteria()
{
    CopyBytes(m_keptCriteria.Start(), m_previousCriteria->Start(), m_keptCriteria.Bytes());
    m_previousCriteria = &m_keptCriteria;
}

std::array<double, 2> Replica::PreviousCriteria() const
{
    std::array<double, 2> criteria{};
    CopyBytes({criteria.data()}, m_previousCriteria->Start(), sizeof criteria);
    return criteria;
}

void Replica::Synchronize()
{
    if (m_isSynchronized || !m_group.HasPeers())
        return;
    m_group.step = Step();
    MergeCoordinator::Await(m_group, "the first step");
    RequireSameDescription(m_group, m_description + DescribeConstants(m_constants));
    BroadcastParameters(m_group, m_parameters);

    // A checkpoint gives each rank the constants that it had, such as per-rank statistics.
    BroadcastConstants(m_group, m_constants, [&](size_t i) {
        return !m_restoredStamps.empty() && m_restoredStamps[i] == m_constants[i].CurrentValueTimeStamp();
    });
    for (const auto& function : m_randomFunctions)
    {
        size_t seed = function->Seed();
        m_group.collectives->Broadcast(std::as_writable_bytes(std::span(&seed, 1)), 0,
                                       m_group.WaitContextFor("the broadcast of seeds"));
        function->ChangeAttribute(SeedAttribute, seed);
    }
    m_isSynchronized = true;
    for (Updater* updater : m_grouped)
        updater->Connect();

    ReducerContext& first = m_grouped.front()->Context();
    std::vector<Variable> others = first.optimizer->OwnValues();
    others.insert(others.end(), m_parameters.begin(), m_parameters.end());
    others.insert(others.end(), m_constants.begin(), m_constants.end());
    first.replicaCheck.WatchOthers(others, {m_randomFunctions.begin(), m_randomFunctions.end()});
}
} // namespace lockstep
