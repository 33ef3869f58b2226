#include "Distributed/Reducers/BlockMomentumReducer.h"

#include "Base/Worker.h"
#include "Gradients/Recorder.h"
#include "Lockstep/Progress.h"

#include <cmath>

namespace lockstep
{
namespace
{
// An empty share is not the end of the data, but a program that passes nothing else must not run for ever.
constexpr size_t MostEmptySteps = 10000;
} // namespace

BlockMomentumLearner::BlockMomentumLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                                           size_t distributeAfterSamples, const BlockSettings& settings)
    : TeamLearner(std::move(communicator), std::move(learner), distributeAfterSamples), m_settings(settings),
      m_timeConstant(settings.timeConstant.value_or(-static_cast<double>(settings.samples) /
                                                    std::log(1 - 1 / static_cast<double>(m_group.Size())))),
      m_meetings(MergeCoordinator::Of(m_group)), m_filter(m_parameters)
{
    if (settings.samples < m_group.Size())
        ThrowInvalidArgument("blockSize is {}, but each of the {} workers needs a sample or more of a block",
                             settings.samples, m_group.Size());
    if (!std::isfinite(m_timeConstant) || m_timeConstant < 0)
        ThrowInvalidArgument("blockMomentumAsTimeConstant is {}, but must be finite and not negative", m_timeConstant);
    if (!std::isfinite(settings.rate) || settings.rate <= 0)
        ThrowInvalidArgument("blockLearningRate is {}, but must be finite and positive", settings.rate);
}

BlockMomentumLearner::~BlockMomentumLearner()
{
    m_meetings->Leave(*this);
    if (m_group.HasPeers() && m_group.Rank() == 0 && m_own.inBlock != 0 && std::uncaught_exceptions() == 0)
        Log(CNTK::TraceLevel::Warning, "block momentum's last block was never merged, so the replicas differ: end "
                                       "training with an empty minibatch, or Update(0), on every rank");
}

std::string BlockMomentumLearner::DescribeMethod() const
{
    return fmt::format("blocks of {} with the time constant {}, the rate {}, Nesterov {} and a reset {}",
                       m_settings.samples, m_timeConstant, m_settings.rate, m_settings.isNesterov,
                       m_settings.resetsLocalMomentum);
}

void BlockMomentumLearner::OnSynchronized()
{
    ShareNoiseSeed();
    m_meetings->Join(*this, Number());
}

void BlockMomentumLearner::Join()
{
    Synchronize();
    m_meetings->Join(*this, Number());
}

void BlockMomentumLearner::TakeLocalStep(GradientMap& gradients, const CNTK::MinibatchInfo& minibatch)
{
    // Its answer is ignored, because a rank that stopped by itself would leave the others waiting.
    m_learner->Update(gradients, minibatch.numberOfSamples, minibatch.atEndOfSweep);
    (IsWarmingUp() ? m_own.agreed : m_own.unsummed) += minibatch.numberOfSamples;
    m_own.sinceSummary += minibatch.numberOfSamples;
    m_sampleCount += minibatch.numberOfSamples;
    if (!IsWarmingUp()) // As in CNTK, the step that ends the warm-up is the first of a block.
        m_own.inBlock += minibatch.numberOfSamples;
    m_minibatchCount = std::max(m_minibatchCount, ++m_own.minibatches);
}

bool BlockMomentumLearner::Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch)
{
    if (WouldOpenRecord())
        return RecordUpdate(*this, gradientValues, minibatch.numberOfSamples,
                            [&] { return Update(gradientValues, minibatch); });
    return Advance(gradientValues, minibatch);
}

void BlockMomentumLearner::EndData()
{
    GradientMap none;
    Advance(none, {true, false, 0, nullptr, nullptr});
}

bool BlockMomentumLearner::Advance(GradientMap& gradientValues, const CNTK::MinibatchInfo& minibatch)
{
    m_group.step = Step();
    Join();
    Inspect(gradientValues, minibatch);
    m_emptySteps = minibatch.IsEmpty() ? m_emptySteps + 1 : 0;
    const bool isAtEnd = minibatch.atEndOfData || m_emptySteps > MostEmptySteps;
    if (!m_meetings->BeginStep(*this, isAtEnd && minibatch.IsEmpty()))
        return false;

    const size_t countAlone = m_sampleCount + minibatch.numberOfSamples;
    if (!minibatch.IsEmpty())
    {
        m_filter.EnsureStart();
        TakeLocalStep(gradientValues, minibatch);
    }
    m_own.sweeps += minibatch.atEndOfSweep ? 1 : 0;
    m_sweepCount = std::max(m_sweepCount, m_own.sweeps);

    bool hasFinished = false;
    if (isAtEnd)
        hasFinished = m_meetings->Finish(m_group, *this);
    else if (m_own.inBlock >= m_settings.samples / m_group.Size())
        m_meetings->Merge(m_group, *this);
    if (hasFinished)
        m_filter.ForgetStart();

    if (m_sampleCount > countAlone && IsMetricAggregator())
    {
        for (const CNTK::ProgressWriterPtr& writer : m_progressWriters)
            writer->UpdateDistributedSync(m_sampleCount - m_reportedSamples, nullptr);
        m_reportedSamples = m_sampleCount;
    }
    return !hasFinished;
}

// A rank may be a step or two behind another, so of minibatches and sweeps the highest count holds.
std::vector<BlockMomentumLearner::Counts> BlockMomentumLearner::GatherCounts()
{
    m_own.shown = m_sampleCount;
    m_own.nonFiniteFindings = m_watch.HasFinding() ? 1 : 0;
    std::vector<Counts> all{m_own};
    if (m_group.HasPeers())
        m_group.collectives->AllGatherInto(all, m_own, m_group.For("the exchange of block momentum's counts"));
    for (const Counts& counts : all)
    {
        m_minibatchCount = std::max(m_minibatchCount, counts.minibatches);
        m_sweepCount = std::max(m_sweepCount, counts.sweeps);
        m_own.agreed = std::max(m_own.agreed, counts.agreed);
    }
    if (std::ranges::any_of(all, &Counts::nonFiniteFindings))
        m_watch.Report(m_group);
    return all;
}

void BlockMomentumLearner::LevelCounts()
{
    m_sampleCount = std::ranges::max(GatherCounts(), {}, &Counts::shown).shown;
}

BlockMomentumLearner::Counts BlockMomentumLearner::SumCounts()
{
    Counts sums;
    for (const Counts& counts : GatherCounts())
    {
        m_own.agreed += counts.unsummed;
        sums.inBlock += counts.inBlock;
        sums.sinceSummary += counts.sinceSummary;
    }
    m_own.unsummed = 0;
    m_sampleCount = m_own.agreed;
    return sums;
}

void BlockMomentumLearner::Merge()
{
    // The samples of all ranks decide the momentum, which must be the same on each.
    const auto samples = static_cast<double>(SumCounts().inBlock);
    if (samples == 0)
        return m_filter.ShareStart(m_group);
    m_filter.Merge(m_group, m_timeConstant == 0 ? 0 : std::exp(-samples / m_timeConstant), m_settings.rate,
                   m_settings.isNesterov);
    m_own.inBlock = 0;
    if (m_settings.resetsLocalMomentum)
        m_learner->ResetSmoothedGradients();
}

void BlockMomentumLearner::DoAggregateMetricsIfNeeded(NDArrayViewPtr& loss, NDArrayViewPtr& metric)
{
    Join();
    if (m_group.HasPeers() && m_meetings->MeetForSummary(m_group, *this))
    {
        const size_t samples = SumCounts().sinceSummary;
        std::array sums{loss ? loss->AsScalar<double>() : 0, metric ? metric->AsScalar<double>() : 0};
        const WaitContext wait = m_group.For("SummarizeTrainingProgress");
        m_group.collectives->StartAllReduce(sums.data(), sums.size(), ReduceType::Double, wait);
        m_group.collectives->FinishReductions(wait);

        // A writer divides by this rank's samples, and so gets the mean over those of all.
        const double share = samples == 0 ? 0 : static_cast<double>(m_own.sinceSummary) / static_cast<double>(samples);
        for (const auto& [view, sum] : {std::pair(loss, sums[0]), std::pair(metric, sums[1])})
            if (view)
                view->SetValue(sum * share);
    }
    m_own.sinceSummary = 0;
}
} // namespace lockstep

namespace CNTK
{
DistributedLearnerPtr CreateBlockMomentumDistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner,
                                                            size_t distributeAfterSamples, size_t blockSize,
                                                            double blockMomentumAsTimeConstant, bool useNestrovMomentum,
                                                            bool resetSGDMomentumAfterAggregation,
                                                            double blockLearningRate)
{
    return std::make_shared<lockstep::BlockMomentumLearner>(
        std::move(communicator), std::move(learner), distributeAfterSamples,
        lockstep::BlockSettings{blockSize, blockMomentumAsTimeConstant, useNestrovMomentum,
                                resetSGDMomentumAfterAggregation, blockLearningRate});
}

DistributedLearnerPtr CreateBlockMomentumDistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner,
                                                            size_t distributeAfterSamples, size_t blockSize,
                                                            bool useNestrovMomentum,
                                                            bool resetSGDMomentumAfterAggregation,
                                                            double blockLearningRate)
{
    return std::make_shared<lockstep::BlockMomentumLearner>(
        std::move(communicator), std::move(learner), distributeAfterSamples,
        lockstep::BlockSettings{blockSize, std::nullopt, useNestrovMomentum, resetSGDMomentumAfterAggregation,
                                blockLearningRate});
}
} // namespace CNTK
