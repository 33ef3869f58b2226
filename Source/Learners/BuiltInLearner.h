// What the library's own learners share: counting, reporting, and CNTK's checkpoint layout.
#pragma once

#include "Learners/LearnerState.h"
#include "Lockstep/Learners.h"

#include <optional>

namespace lockstep
{
class BuiltInLearner : public CNTK::Learner
{
public:
    using Learner::Update;
    bool Update(GradientMap& gradientValues, size_t trainingSampleCount, bool sweepEnd) final;

    CNTK::Dictionary CreateCheckpoint() override;

    /// If it throws, nothing has changed.
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;
    size_t CurrentVersion() const final { return 3; }
    void ResetSmoothedGradients() final;
    void ResetMomentum() final { m_state.Clear(); }
    void SetNeedToUpdateMasterParameter() final { m_hasUpdated = false; }

    /// What must be the same on all ranks, a line at a time.
    virtual std::string Description() const = 0;

    /// The seed of the next noise to be drawn.
    size_t& NoiseSeed() { return m_noiseSeed; }

protected:
    /// How many numbers a learner remembers for each weight, and whether it has a count besides.
    struct StateLayout
    {
        size_t perWeight = 0;
        bool hasCount = false;

        /// On a GPU, CNTK saves one more block of scratch for a mean multiplier.
        bool mayHaveScratch = false;
    };

    BuiltInLearner(const std::vector<Parameter>& parameters, const CNTK::LearningRateSchedule& rate,
                   const CNTK::AdditionalLearningOptions& options, const StateLayout& layout);

    /// What comes before a step, which says whether to make one, and after it.
    bool BeginUpdate(size_t samples);
    void CountUpdate(size_t samples, bool sweepEnd);

    /// A bad gradient must be found before any parameter changes.
    virtual void Step(const GradientMap& gradients, double samples) = 0;

    /// Tells the progress writers the schedule's value, unless that is `reported` already.
    void Report(const wchar_t* name, const CNTK::TrainingParameterSchedule<double>& schedule,
                std::optional<double>& reported) const;

    LearnerState m_state;
    double m_smoothedCount = 0;

private:
    const NDArrayView& SavedState(const CNTK::DictionaryValue& saved, size_t parameter) const;

    StateLayout m_layout;
    size_t m_noiseSeed;
    bool m_hasUpdated = false;
    std::optional<double> m_reportedRate;
};
} // namespace lockstep
