#include "Distributed/Reducers/SynchronousReducer.h"

#include "Distributed/Agreement.h"
#include "Distributed/MergeCoordinator.h"
#include "Gradients/Recorder.h"
#include "Graph/Operator.h"
#include "Learners/BuiltInLearner.h"
#include "Serialization/Entries.h"
#include "Training/PendingUpdate.h"

namespace lockstep
{
namespace
{
constexpr const wchar_t* LocalLearnerKey = L"localLearners";
constexpr const wchar_t* SamplesSeenKey = L"totalNumberOfSamplesSeen";
constexpr Extension Counts{L"lockstep_counts", 1};
} // namespace

TeamLearner::TeamLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                         size_t distributeAfterSamples)
    : DistributedLearner(std::move(communicator), std::move(learner), distributeAfterSamples),
      m_group(ProcessGroupOf(m_communicator)), m_watch(Parameters())
{
}

std::string TeamLearner::Description() const
{
    const auto* builtIn = dynamic_cast<const BuiltInLearner*>(m_learner.get());
    return fmt::format("{} after {} samples\n", DescribeMethod(), m_distributeAfterSamples) +
           (builtIn ? builtIn->Description() : fmt::format("a learner of its own with the rate {}\n", LearningRate())) +
           DescribeParameters(Parameters());
}

Dictionary TeamLearner::CreateCheckpoint()
{
    Dictionary checkpoint;
    checkpoint.Add(LocalLearnerKey, m_learner->CreateCheckpoint(), SamplesSeenKey, m_sampleCount);
    // CNTK has no place for these two, which are nearly always those of the local learner.
    if (m_minibatchCount != m_learner->TotalNumberOfMinibatchesSeen() ||
        m_sweepCount != m_learner->TotalNumberOfSweepsSeen())
        Counts.AddTo(checkpoint).Add(L"minibatches", m_minibatchCount, L"sweeps", m_sweepCount);
    return checkpoint;
}

void TeamLearner::RestoreFromCheckpoint(const Dictionary& checkpoint)
{
    if (!checkpoint.Contains(LocalLearnerKey))
        ThrowRuntimeError("the learner is distributed, but the checkpoint is not that of a distributed learner");
    const size_t samples = Entry<size_t>(checkpoint, SamplesSeenKey);
    const Dictionary* counts = Counts.FindIn(checkpoint);
    const size_t minibatches = counts ? Entry<size_t>(*counts, L"minibatches") : 0;
    const size_t sweeps = counts ? Entry<size_t>(*counts, L"sweeps") : 0;
    m_learner->RestoreFromCheckpoint(Entry<Dictionary>(checkpoint, LocalLearnerKey));
    m_sampleCount = samples;
    m_minibatchCount = counts ? minibatches : m_learner->TotalNumberOfMinibatchesSeen();
    m_sweepCount = counts ? sweeps : m_learner->TotalNumberOfSweepsSeen();
}

std::function<void()> TeamLearner::PrepareUndo()
{
    return [this, before = CreateCheckpoint()] { RestoreFromCheckpoint(before); };
}

void TeamLearner::ShareNoiseSeed()
{
    if (std::exchange(m_hasSharedNoiseSeed, true))
        return;
    if (auto* builtIn = dynamic_cast<BuiltInLearner*>(m_learner.get()))
        m_group.collectives->Broadcast(std::as_writable_bytes(std::span(&builtIn->NoiseSeed(), 1)), 0,
                                       m_group.For("the broadcast of seeds", Step()));
}

void TeamLearner::Synchronize()
{
    if (const std::shared_ptr<PendingUpdate>& pending = Access::Pending(*this))
        return pending->Synchronize();
    if (m_isSynchronized || !m_group.HasPeers())
        return;
    MergeCoordinator::Await(m_group.In(Step()), "the first step");
    RequireSameDescription(m_group.In(Step()), Description());
    BroadcastParameters(m_group.In(Step()), Parameters());
    m_isSynchronized = true;
    NoteSynchronized();
}

GradientBuckets& TeamLearner::Gradients()
{
    Synchronize();
    if (const std::shared_ptr<PendingUpdate>& pending = Access::Pending(*this))
        return pending->Sums();
    if (m_ownGradients)
        return *m_ownGradients;

    std::vector<compiler::Gradient> gradients;
    for (const Parameter& parameter : Parameters())
        gradients.push_back({{parameter.GetDataType(), DimsOf(parameter.Shape())}, 0});
    return m_ownGradients.emplace(Parameters(), PlanBuckets(gradients, {}));
}

void TeamLearner::InspectWith(const CNTK::MinibatchInfo& minibatch, const auto& inspect)
{
    // During the warm-up all ranks have the same gradients.
    if (minibatch.IsEmpty() || (IsWarmingUp() && m_group.Rank() != 0))
        return;
    inspect();
    if (m_watch.HasFinding() && (IsWarmingUp() || !m_group.HasPeers()))
        m_watch.Report({});
}

void TeamLearner::Inspect(const GradientMap& gradients, const CNTK::MinibatchInfo& minibatch)
{
    InspectWith(minibatch, [&] { m_watch.Inspect(gradients, Step()); });
}

void TeamLearner::Inspect(const GradientBuckets& gradients, size_t firstBucket, const CNTK::MinibatchInfo& minibatch)
{
    InspectWith(minibatch, [&] { m_watch.Inspect(gradients, {firstBucket, gradients.Buckets().size()}, Step()); });
}

TeamLearner::Figures TeamLearner::OwnFigures(const CNTK::MinibatchInfo& minibatch) const
{
    return {static_cast<double>(minibatch.numberOfSamples), minibatch.IsEmpty() ? 0.0 : 1.0,
            minibatch.atEndOfSweep ? 1.0 : 0.0, minibatch.atEndOfData ? 0.0 : 1.0, m_watch.HasFinding() ? 1.0 : 0.0};
}

void TeamLearner::SumFigures(const CNTK::MinibatchInfo& minibatch)
{
    m_figures = OwnFigures(minibatch);
    m_group.collectives->StartAllReduce(&m_figures, sizeof m_figures / sizeof(double), ReduceType::Double,
                                        Exchanging());
    m_group.collectives->FinishReductions(Exchanging());
    if (m_figures.nonFiniteFindings > 0)
        m_watch.Report(m_group.In(Step()));
}

void TeamLearner::SumFiguresAndCriteria(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch)
{
    struct
    {
        Figures figures;
        std::array<double, 2> criteria;
    } sums{OwnFigures(minibatch), {}};
    gradients.SetCriteria(minibatch.trainingLossValue, minibatch.evalCriterionValue);
    CopyBytes({sums.criteria.data()}, gradients.Criteria().Start(), sizeof sums.criteria);
    m_group.collectives->StartAllReduce(&sums, sizeof sums / sizeof(double), ReduceType::Double, Exchanging());
    m_group.collectives->FinishReductions(Exchanging());
    CopyBytes(gradients.Criteria().Start(), {sums.criteria.data()}, sizeof sums.criteria);
    m_figures = sums.figures;
    if (m_figures.nonFiniteFindings > 0)
        m_watch.Report(m_group.In(Step()));
}

void TeamLearner::StartToSumCriteria(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch)
{
    gradients.SetCriteria(minibatch.trainingLossValue, minibatch.evalCriterionValue);
    m_group.In(Step())
        .CollectivesFor(gradients.Device())
        .StartAllReduce(gradients.Criteria().Data(), 2, ReduceType::Double, Exchanging());
}

void TeamLearner::ReportSums(const GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch) const
{
    minibatch.numberOfSamples = static_cast<size_t>(m_figures.samples);
    minibatch.atEndOfSweep = m_figures.sweepEnds > 0;
    minibatch.atEndOfData = m_figures.workersWithData == 0;
    for (const auto& [given, sum] : {std::pair(minibatch.trainingLossValue, gradients.Loss()),
                                     std::pair(minibatch.evalCriterionValue, gradients.Metric())})
        if (given && given != sum)
            given->SetValue(sum->AsScalar<double>());
}

void TeamLearner::Count(const CNTK::MinibatchInfo& minibatch)
{
    m_sampleCount += minibatch.numberOfSamples;
    ++m_minibatchCount;
    m_sweepCount += minibatch.atEndOfSweep ? 1 : 0;
}

bool TeamLearner::UpdateLocally(GradientMap& sums, const CNTK::MinibatchInfo& minibatch)
{
    if (minibatch.IsEmpty())
        return false;
    Count(minibatch);
    return Recorded(*m_learner, sums, minibatch.numberOfSamples,
                    [&] { return m_learner->Update(sums, minibatch.numberOfSamples, minibatch.atEndOfSweep); });
}
} // namespace lockstep
