// A learner that turns its schedules into the coefficients of one update rule.
#pragma once

#include "Training/BuiltInLearner.h"

namespace lockstep
{
struct RuleSettings
{
    UpdateRule rule = UpdateRule::Sgd;
    CNTK::MomentumSchedule momentum = 0.0;
    bool unitGain = false;
    CNTK::MomentumSchedule varianceMomentum = 0.0;
    bool averagesMultipliers = false;

    /// Those that no schedule changes.
    UpdateCoefficients<double> fixed{};
};

class RuleLearner final : public BuiltInLearner
{
public:
    RuleLearner(const std::vector<Parameter>& parameters, const CNTK::LearningRateSchedule& rate, RuleSettings settings,
                const CNTK::AdditionalLearningOptions& options);

    std::string Description() const override;

private:
    void Step(const GradientMap& gradients, double samples) override;
    double MomentumFor(const CNTK::MomentumSchedule& schedule, double samples) const;
    double NextSmoothedCount(double samples) const;
    UpdateCoefficients<double> CoefficientsFor(double samples) const;
    const void* DrawNoise(size_t parameter, double deviation);

    RuleSettings m_settings;
    std::vector<UpdateCall> m_calls;
    std::vector<Workspace> m_scratch;
    std::vector<NDArrayViewPtr> m_noise; // For each parameter, a view of one buffer on the host.
    std::optional<Workspace> m_noiseOnDevice;
    std::optional<double> m_reportedMomentum;
};
} // namespace lockstep
