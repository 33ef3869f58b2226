// Decides when ranks that train separately merge their models within an epoch. BlockFilter does the arithmetic.
//
// The block-momentum learner follows CNTK's C++ learner, which merges differently: its momentum depends on the samples
// that a block really had, and its ranks keep merging until all have run out of data.
#pragma once

#include "Distributed/BlockFilter.h"
#include "Lockstep/EpochSession.h"

namespace lockstep
{
class ModelMerger
{
public:
    /// `parameters` are those of all the `learners`. The options must outlive the merger.
    ModelMerger(const CNTK::ParallelOptions& options, std::vector<CNTK::LearnerPtr> learners,
                std::vector<Parameter> parameters, ProcessGroup group);

    void BeginEpoch();
    void AfterMinibatch(size_t samples);

    /// Waits for the other ranks, and merges the last block.
    void EndEpoch();

    /// Returns whether any rank had got a stop signal by the last merge.
    bool IsStopAgreed() const { return m_isStopAgreed; }

    /// The list is empty under model averaging.
    ValueList SavedVelocities(Values values) const { return m_filter.SavedVelocities(values); }

    /// Accepts the list of either method, because a job may resume with another method than it began with.
    void RestoreVelocities(const ValueList& saved);

private:
    bool UsesMomentum() const { return m_options.method == CNTK::ParallelMethod::BlockMomentum; }
    void Merge();

    const CNTK::ParallelOptions& m_options;
    std::vector<CNTK::LearnerPtr> m_learners;
    ProcessGroup m_group;
    BlockFilter m_filter;
    size_t m_samples = 0; // On this rank, since the last merge.
    bool m_hasAnyRankEnded = false;
    bool m_isStopAgreed = false;
};
} // namespace lockstep
