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

    /// From now on it keeps only this rank's share of its state.
    void Divide(const std::shared_ptr<const Shards>& shards) { m_state.Divide(shards); }

    /// Update, which can leave alone the rows of a table that have no gradient. With `shards`, all ranks call it, and
    /// each updates only its share of the dense gradients' weights.
    bool UpdateFrom(GradientBuckets& gradients, size_t samples, bool sweepEnd,
                    const std::shared_ptr<const Shards>& shards = nullptr, const Patience& patience = {});

private:
    void Step(const GradientMap& gradients, double samples) override;
    void PrepareCalls(const GradientMap& gradients, double samples);
    bool MovesOnlyRowsInUse(bool isSharded) const;
    void MoveRows(size_t parameter, const RowList& gradient, double samples);
    void SumOverSlices(const Team& team, const Patience& patience);
    void Run(size_t piece);
    void RunCalls(double samples);
    double MomentumFor(const CNTK::MomentumSchedule& schedule, double samples) const;
    double NextSmoothedCount(double samples) const;
    UpdateCoefficients<double> CoefficientsFor(double samples) const;
    const std::byte* DrawNoise(size_t parameter, double deviation);

    RuleSettings m_settings;
    std::vector<UpdateCall> m_calls; // For each piece of the state.
    std::vector<Workspace> m_scratch;
    std::optional<Workspace> m_rows;     // The weights and the state of the rows in use.
    std::optional<Storage> m_totals;     // Over the ranks: each parameter's squares, and then each one's multipliers.
    std::vector<NDArrayViewPtr> m_noise; // For each parameter, a view of one buffer on the host.
    std::optional<Workspace> m_noiseOnDevice;
    std::optional<double> m_reportedMomentum;
};
} // namespace lockstep
