#include "Distributed/Reducers/BlockMomentumReducer.h"

#include "Base/Errors.h"
#include "Base/StopSignals.h"
#include "Base/Worker.h"
#include "Lockstep/Progress.h"

#include <algorithm>
#include <cmath>

namespace lockstep
{
namespace
{
// An empty share does not mean that the data has ended. But after this many in a row it is taken to, so that a program
// that never passes an empty map does not run for ever.
constexpr size_t MostEmptySteps = 10000;
} // namespace

BlockMomentumReducer::BlockMomentumReducer(ReducerContext& context, const BlockSettings& settings)
    : Reducer(context), m_group(context.group), m_settings(settings),
      m_timeConstant(settings.timeConstant.value_or(-static_cast<double>(settings.samples) /
                                                    std::log(1 - 1 / static_cast<double>(m_group.Size())))),
      m_coordinator(MergeCoordinator::Of(m_group)), m_filter(context.learner.Parameters())
{
    if (settings.samples < m_group.Size())
        ThrowInvalidArgument("blockSize is {}, but each of the {} workers needs a sample or more of a block",
                             settings.samples, m_group.Size());
    if (!std::isfinite(m_timeConstant) || m_timeConstant < 0)
        ThrowInvalidArgument("blockMomentumAsTimeConstant is {}, but must be finite and not negative", m_timeConstant);
    if (!std::isfinite(settings.rate) || settings.rate <= 0)
        ThrowInvalidArgument("blockLearningRate is {}, but must be finite and positive", settings.rate);
    if (!m_group.HasPeers()) // A rank without peers never connects.
        m_coordinator->Join(*this, 0);
}

BlockMomentumReducer::~BlockMomentumReducer()
{
    m_coordinator->Leave(*this);
    if (m_group.HasPeers() && m_group.Rank() == 0 && m_own.inBlock != 0 && std::uncaught_exceptions() == 0)
        Log(CNTK::TraceLevel::Warning, "block momentum's last block was never merged, so the replicas differ: end "
                                       "training with an empty minibatch, or Update(0), on every rank");
}

std::string BlockMomentumReducer::Description() const
{
    return fmt::format("blocks of {} with the time constant {}, the rate {}, Nesterov {} and a reset {}",
                       m_settings.samples, m_timeConstant, m_settings.rate, m_settings.isNesterov,
                       m_settings.resetsLocalMomentum);
}

std::unique_ptr<Reducer> BlockMomentumReducer::Connect()
{
    ShareNoiseSeed(Step());
    m_coordinator->Join(*this, m_context.learnerId);
    return nullptr;
}

void BlockMomentumReducer::BeginStep(const CNTK::MinibatchInfo& minibatch)
{
    m_group.step = Step();
    m_emptySteps = minibatch.IsEmpty() ? m_emptySteps + 1 : 0;
    m_isAtEnd = minibatch.atEndOfData || m_emptySteps > MostEmptySteps;
    m_isEndOfReader = false;
    m_isSkipped = !m_coordinator->BeginStep(*this, m_isAtEnd && minibatch.IsEmpty());
}

Gradients& BlockMomentumReducer::Reduce(Gradients& local, CNTK::MinibatchInfo& minibatch)
{
    BeginStep(minibatch);
    if (!minibatch.IsEmpty())
        m_filter.EnsureStart();
    if (!m_firstData && !minibatch.IsEmpty() && !m_context.IsWarmingUp())
        m_firstData = m_context.dataCheck;
    return local;
}

void BlockMomentumReducer::CountLocalStep(size_t samples)
{
    (m_context.IsWarmingUp() ? m_own.agreed : m_own.unsummed) += samples;
    m_own.sinceSummary += samples;
    m_context.samples += samples;
    if (!m_context.IsWarmingUp()) // As in CNTK, the step that ends the warm-up is the first of a block.
        m_own.inBlock += samples;
    m_context.minibatches = std::max(m_context.minibatches, ++m_own.minibatches);
}

// Publish ignores whether the local learner has stopped, because a rank that stopped by itself would leave the others
// waiting.
bool BlockMomentumReducer::Publish(bool /*updated*/, const CNTK::MinibatchInfo& minibatch)
{
    if (m_isSkipped)
        return m_coordinator->OwesEmptyStep(*this);
    const size_t countAlone = m_context.samples + minibatch.numberOfSamples;
    if (!minibatch.IsEmpty())
        CountLocalStep(minibatch.numberOfSamples);
    m_own.sweeps += minibatch.atEndOfSweep ? 1 : 0;
    m_context.sweeps = std::max(m_context.sweeps, m_own.sweeps);

    bool hasFinished = false;
    if (m_isAtEnd)
        hasFinished = m_coordinator->Finish(m_group, *this, m_isEndOfReader);
    else if (m_own.inBlock >= m_settings.samples / m_group.Size())
        m_coordinator->Merge(m_group, *this);
    if (hasFinished)
        m_filter.ForgetStart();

    if (m_context.samples > countAlone && m_context.distributed->IsMetricAggregator())
    {
        for (const CNTK::ProgressWriterPtr& writer : m_context.writers)
            writer->UpdateDistributedSync(m_context.samples - m_reportedSamples, nullptr);
        m_reportedSamples = m_context.samples;
    }
    return !hasFinished || m_coordinator->OwesEmptyStep(*this);
}

void BlockMomentumReducer::EndData()
{
    const CNTK::MinibatchInfo end{true, false, 0, nullptr, nullptr};
    m_group.step = Step();
    m_isAtEnd = m_isEndOfReader = true;
    Publish(false, end);
}

// One rank may be a step or two behind another, so all ranks take the highest count of minibatches and of sweeps.
std::vector<BlockMomentumReducer::Counts> BlockMomentumReducer::GatherCounts()
{
    m_own.samplesSeen = m_context.samples;
    m_own.nonFiniteFindings = m_context.check.HasFinding() ? 1 : 0;
    m_own.wasSignalled = StopSignals::HaveArrived() ? 1 : 0;
    std::vector<Counts> all{m_own};
    if (m_group.HasPeers())
        m_group.collectives->AllGatherInto(all, m_own,
                                           m_group.WaitContextFor("the exchange of block momentum's counts"));
    for (const Counts& counts : all)
    {
        m_context.minibatches = std::max(m_context.minibatches, counts.minibatches);
        m_context.sweeps = std::max(m_context.sweeps, counts.sweeps);
        m_own.agreed = std::max(m_own.agreed, counts.agreed);
    }
    m_context.anyRankWasSignalled = std::ranges::any_of(all, &Counts::wasSignalled);
    if (std::ranges::any_of(all, &Counts::nonFiniteFindings))
        m_context.check.Report(m_group);
    return all;
}

void BlockMomentumReducer::SynchronizeCounts()
{
    m_context.samples = std::ranges::max(GatherCounts(), {}, &Counts::samplesSeen).samplesSeen;
}

BlockMomentumReducer::Counts BlockMomentumReducer::SumCounts()
{
    Counts sums;
    for (const Counts& counts : GatherCounts())
    {
        m_own.agreed += counts.unsummed;
        sums.inBlock += counts.inBlock;
        sums.sinceSummary += counts.sinceSummary;
    }
    m_own.unsummed = 0;
    m_context.samples = m_own.agreed;
    return sums;
}

void BlockMomentumReducer::Merge()
{
    // The momentum must be the same on every rank, so it is computed from the samples of all ranks.
    const auto samples = static_cast<double>(SumCounts().inBlock);
    if (samples == 0)
        return m_filter.ShareStart(m_group);
    if (!std::exchange(m_hasComparedData, true))
        m_firstData.value_or(DataCheck()).Compare(m_group);
    m_filter.Merge(m_group, m_timeConstant == 0 ? 0 : std::exp(-samples / m_timeConstant), m_settings.rate,
                   m_settings.isNesterov);
    m_own.inBlock = 0;
    if (m_settings.resetsLocalMomentum)
        m_context.localLearner.ResetSmoothedGradients();
}

void BlockMomentumReducer::AggregateMetrics(NDArrayViewPtr& loss, NDArrayViewPtr& metric)
{
    if (m_group.HasPeers() && m_coordinator->AwaitSummary(m_group, *this))
    {
        const size_t samples = SumCounts().sinceSummary;
        std::array sums{loss ? loss->AsScalar<double>() : 0, metric ? metric->AsScalar<double>() : 0};
        m_group.AllReduce(sums, m_group.WaitContextFor("SummarizeTrainingProgress"));

        // A progress writer divides by this rank's samples. Scaled by this share, the sums give it the mean over all
        // ranks.
        const double share = samples == 0 ? 0 : static_cast<double>(m_own.sinceSummary) / static_cast<double>(samples);
        for (const auto& [view, sum] : {std::pair(loss, sums[0]), std::pair(metric, sums[1])})
            if (view)
                view->SetValue(sum * share);
    }
    m_own.sinceSummary = 0;
}
} // namespace lockstep
