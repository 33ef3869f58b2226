// The base class of the library's local learners. It counts updates, reports schedules, and saves CNTK's checkpoint
// layout.
#pragma once

#include "Learners/Optimizer.h"
#include "Lockstep/Learners.h"

#include <optional>

namespace lockstep
{
class BuiltInLearner : public CNTK::Learner, public Optimizer
{
public:
    using Learner::Update;

    /// Transforms and applies gradients that the program has computed, or summed, by itself.
    bool Update(GradientMap& gradientValues, size_t trainingSampleCount, bool sweepEnd) final;

    bool Transform(Gradients& sums, const CNTK::MinibatchInfo& minibatch, WeightPartition& partition) final;
    bool Apply(Gradients& sums, CNTK::MinibatchInfo& minibatch, WeightPartition& partition,
               const NonFiniteMarks& marks) final;
    CurrentSettings Settings() const override;
    size_t* NoiseSeed() final { return &m_noiseSeed; }
    bool ResetsToZeros() const final { return true; }

    CNTK::Dictionary CreateCheckpoint() final { return Checkpoint(Values::Copied); }
    CNTK::Dictionary Checkpoint(Values values) override;
    bool RestoresDeferred() const final { return true; }

    /// If it throws, nothing has changed.
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;
    size_t CurrentVersion() const final { return 3; }
    void ResetSmoothedGradients() final;
    void ResetMomentum() final;
    void SetNeedToUpdateMasterParameter() final { m_hasUpdated = false; }

protected:
    /// What a learner remembers between updates.
    struct StateLayout
    {
        size_t perWeight = 0;
        bool hasCount = false;

        /// Whether a checkpoint may have one more block. CNTK on a GPU saves the scratch of a mean multiplier.
        bool mayHaveScratch = false;
    };

    BuiltInLearner(const std::vector<Parameter>& parameters, const CNTK::LearningRateSchedule& rate,
                   const CNTK::AdditionalLearningOptions& options, const StateLayout& layout);

    /// Implements Transform for a minibatch that is not empty. It reads every gradient's address, so that a missing or
    /// misshapen gradient throws before any weight changes.
    virtual void PrepareUpdate(Gradients& sums, double samples, WeightPartition& partition) = 0;

    /// Implements Apply, apart from the counting.
    virtual void UpdateWeights(Gradients& sums, double samples, WeightPartition& partition,
                               const NonFiniteMarks& marks) = 0;

    /// Tells the progress writers the schedule's current value, if that differs from `reported`.
    void Report(const wchar_t* name, const CNTK::TrainingParameterSchedule<double>& schedule,
                std::optional<double>& reported) const;

    LearnerState m_state;
    double m_smoothedCount = 0;
    size_t m_noiseSeed;

private:
    const NDArrayView& SavedState(const CNTK::DictionaryValue& saved, size_t parameter) const;

    StateLayout m_layout;
    bool m_hasUpdated = false;
    bool m_hasHistory = false; // Whether there has been an update since the state was last cleared.
    std::optional<double> m_reportedRate;
};
} // namespace lockstep
