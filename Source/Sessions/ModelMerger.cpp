#include "Sessions/ModelMerger.h"

#include "Base/StopSignals.h"
#include "Sessions/HostSums.h"

namespace lockstep
{
ModelMerger::ModelMerger(const CNTK::ParallelOptions& options, std::vector<CNTK::LearnerPtr> learners,
                         std::vector<Parameter> parameters, ProcessGroup group)
    : m_options(options), m_learners(std::move(learners)), m_group(std::move(group)), m_filter(std::move(parameters))
{
    BeginEpoch(); // A checkpoint that is saved before any epoch then has velocities, which are 0.
}

void ModelMerger::BeginEpoch()
{
    m_hasAnyRankEnded = false;
    if (UsesMomentum())
        m_filter.StartBlock();
}

// A rank adds 0 to the sum when it has finished a block, and 1 when it has finished the epoch. After the first 1, the
// other ranks finish their data without a merge.
void ModelMerger::AfterMinibatch(size_t samples)
{
    m_samples += samples;
    if (m_samples < m_options.merge.blockSizePerWorker || m_hasAnyRankEnded)
        return;
    m_hasAnyRankEnded = SumOverRanks({0})[0] != 0;
    if (!m_hasAnyRankEnded)
        Merge();
}

void ModelMerger::EndEpoch()
{
    if (!m_hasAnyRankEnded)
        SumOverRanks({1});
    Merge();
}

void ModelMerger::Merge()
{
    const auto own = static_cast<double>(std::exchange(m_samples, 0));
    const std::vector<double> sums = SumOverRanks({own, StopSignals::HaveArrived() ? 1.0 : 0.0});
    const double total = sums[0];
    m_isStopAgreed = sums[1] != 0;
    if (!UsesMomentum())
        return m_filter.Average(m_group, total != 0 ? own / total : 1 / static_cast<double>(m_group.Size()));
    const CNTK::MergePolicy& policy = m_options.merge;
    m_filter.Merge(m_group, policy.blockMomentum, policy.blockLearningRate, policy.useNesterovMomentum);
    if (policy.resetLocalMomentum)
        std::ranges::for_each(m_learners, &CNTK::Learner::ResetMomentum);
}

void ModelMerger::RestoreVelocities(const ValueList& saved)
{
    if (UsesMomentum() && !saved.empty())
        m_filter = m_filter.WithVelocities(saved);
}
} // namespace lockstep
