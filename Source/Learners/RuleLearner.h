// A learner that turns its schedules into the coefficients of one update rule.
#pragma once

#include "Distributed/Reducers/SharedMemoryReducer.h"
#include "Learners/BuiltInLearner.h"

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
                    const std::shared_ptr<const Shards>& shards = nullptr, const WaitContext& wait = {});

    /// Whether UpdateFrom is going to look for non-finite gradients on its way, and then what it has found.
    bool ChecksGradients() const { return !IsGpu(m_scratch.front().Device()) && LearningRate() != 0; }
    std::optional<size_t> FirstNonFiniteParameter() const { return m_nonFinite; }

    /// Whether two parameters have memory in common. Only a rank that updates both gives it both updates.
    bool HasAliasedWeights() const;

    /// All ranks call it together. Null unless they can share memory, and that is the better way to the same bits.
    std::unique_ptr<SharedUpdate> TryToShare(const ProcessGroup& group, GradientBuckets& gradients) const;

    /// Update with the sum of all ranks' dense gradients, after their first meeting and at a rate that is not 0.
    void UpdateTogether(SharedUpdate& shared, const GradientBuckets& gradients, size_t samples, bool sweepEnd,
                        NonFiniteCheck& watch, const WaitContext& wait);

private:
    void Step(const GradientMap& gradients, double samples) override;
    void PrepareCalls(const auto& gradientOf, double samples);
    bool ClipsNorm() const;
    bool MovesOnlyRowsInUse(bool isSharded) const;
    void MoveRows(size_t parameter, const RowList& gradient, double samples);
    void SumOverSlices(const ProcessGroup& group, const WaitContext& wait);
    void Apply(const UpdateCall& call, size_t parameter);
    void Run(size_t piece);
    void RunCalls(double samples);
    void EndStep(double samples);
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
    std::optional<size_t> m_nonFinite;
};
} // namespace lockstep
