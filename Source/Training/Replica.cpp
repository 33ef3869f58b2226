#include "Training/Replica.h"

#include "Distributed/Agreement.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/Reducers/SynchronousReducer.h"
#include "Execution/Invocation/CarriedState.h"
#include "Graph/PrimitiveFunction.h"

#include <fmt/core.h>

namespace lockstep
{
Replica::Replica(const std::vector<Variable>& graph, const std::vector<CNTK::LearnerPtr>& learners)
    : m_aggregator(learners.front().get()), m_lastLearner(learners.back().get()),
      m_randomFunctions(RandomFunctionsOf(graph)), m_carried(std::make_shared<CarriedState>()),
      m_previousCriteria(2 * sizeof(double), DeviceOf(learners.front()->Parameters()))
{
    for (const Variable& variable : graph)
        if (variable.IsParameter())
            m_parameters.emplace_back(variable);
    m_description = DescribeParameters(m_parameters) + fmt::format("{} random operators\n", m_randomFunctions.size());
    for (const CNTK::LearnerPtr& learner : learners)
    {
        if (auto* distributed = dynamic_cast<CNTK::DistributedLearner*>(learner.get());
            distributed && distributed->IsMetricAggregator())
        {
            m_aggregator = distributed;
            m_isAggregatorChosen = true;
        }
        if (auto* builtIn = dynamic_cast<TeamLearner*>(learner.get()))
        {
            m_builtIns.push_back(builtIn);
            m_group = builtIn->Group();
            m_description += builtIn->Description();
        }
    }
    m_stepsApart = m_builtIns.size() == learners.size() && std::ranges::all_of(m_builtIns, &TeamLearner::StepsApart);
    if (!m_randomFunctions.empty())
        m_positions.emplace(m_group);
    if (m_group.HasPeers() && std::ranges::any_of(m_builtIns, &TeamLearner::SharesStatistics))
    {
        m_statistics.emplace(graph, m_previousCriteria.Device());
        m_description += "synchronized batch normalization\n";
    }
}

SyncBatchNorm* Replica::Statistics()
{
    if (!m_statistics)
        return nullptr;
    m_statistics->SetGroup(m_builtIns.front()->IsWarmingUp() ? ProcessGroup() : m_group.In(m_builtIns.front()->Step()));
    return &*m_statistics;
}

SamplePositions* Replica::Positions()
{
    if (!m_positions)
        return nullptr;
    // Ranks that never compare their counts would otherwise draw the same numbers for different samples.
    constexpr size_t positionsPerRank = size_t{1} << 40;
    const bool isWarmingUp = !m_builtIns.empty() && m_builtIns.front()->IsWarmingUp();
    m_positions->SetAlone(isWarmingUp || m_stepsApart,
                          m_stepsApart && !isWarmingUp ? m_group.Rank() * positionsPerRank : 0);
    m_positions->SetStep(m_builtIns.empty() ? 0 : m_builtIns.front()->Step());
    return &*m_positions;
}

bool Replica::EndsTraining(const SampleOrigin* origin, bool isPassedAsStreams) const
{
    // An empty share that is passed as null values has lost its origin.
    return origin && origin->isLast && !m_isInSession &&
           (isPassedAsStreams || origin->minibatch.Size() >= m_group.Size());
}

void Replica::PrepareUpdate()
{
    m_group.step = m_builtIns.empty() ? 0 : m_builtIns.front()->Step();
    if (!m_stepsApart)
        MergeCoordinator::Await(m_group, "the exchange of gradients");
    if (SyncBatchNorm* statistics = Statistics())
        statistics->Settle(Positions());
    if (SamplePositions* positions = Positions())
        positions->Settle();
}

void Replica::Resume(const SamplePositions::Progress& positions)
{
    if (m_positions)
        m_positions->Resume(positions);
}

void Replica::NoteUpdate(const CNTK::Learner& learner, size_t samples, size_t ownSamples, const GradientBuckets& sums)
{
    if (&learner == m_aggregator || !m_isAggregatorChosen)
        Report(samples, sums);
    if (&learner == m_lastLearner && m_progress)
        m_progress->Add(m_previousSamples, ownSamples, m_previousCriteria);
}

void Replica::Report(size_t samples, const GradientBuckets& sums)
{
    m_previousSamples = samples;
    CopyBytes(m_previousCriteria.Start(), sums.Criteria().Start(), m_previousCriteria.Bytes());
}

std::array<double, 2> Replica::PreviousCriteria() const
{
    std::array<double, 2> criteria{};
    CopyBytes({criteria.data()}, m_previousCriteria.Start(), sizeof criteria);
    return criteria;
}

void Replica::Synchronize()
{
    if (m_isSynchronized || !m_group.HasPeers())
        return;
    m_group.step = m_builtIns.front()->Step();
    MergeCoordinator::Await(m_group, "the first step");
    RequireSameDescription(m_group, m_description);
    BroadcastParameters(m_group, m_parameters);
    for (const auto& function : m_randomFunctions)
    {
        size_t seed = function->Seed();
        m_group.collectives->Broadcast(std::as_writable_bytes(std::span(&seed, 1)), 0,
                                       m_group.For("the broadcast of seeds"));
        function->ChangeAttribute(SeedAttribute, seed);
    }
    m_isSynchronized = true;
    for (TeamLearner* learner : m_builtIns)
        learner->NoteSynchronized();
}
} // namespace lockstep
