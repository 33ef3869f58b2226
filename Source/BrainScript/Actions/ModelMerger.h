// ModelAveragingSGD and BlockMomentumSGD: the workers train apart, and merge their models after each block.
#pragma once

#include "BrainScript/Actions/LocalLearners.h"
#include "BrainScript/Actions/Session.h"

namespace lockstep::brainscript
{
class ModelMerger
{
public:
    ModelMerger(const ParallelSettings& settings, LocalLearners& learners, const Session& session);

    void BeginEpoch();
    void AfterMinibatch(size_t samples);

    /// Waits for the others, and merges the last block.
    void EndEpoch();

    /// The block momentum's velocities.
    SavedValues Save() const;
    void Restore(const SavedValues& saved);

private:
    void Merge();
    std::vector<cntk::NDArrayViewPtr> Compute(const cntk::FunctionPtr& graph) const;

    const ParallelSettings& m_settings;
    LocalLearners& m_learners;
    const Session& m_session;
    std::vector<cntk::Parameter> m_weights, m_previous, m_velocities, m_sums;
    cntk::Parameter m_share;    // Of the block's samples, this worker's.
    cntk::FunctionPtr m_terms;  // What the workers add up.
    cntk::FunctionPtr m_filter; // From the sums, the next velocities and weights.
    size_t m_samples = 0;
    bool m_hasAnyEnded = false;
};
} // namespace lockstep::brainscript
