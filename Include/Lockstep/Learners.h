// Update rules. A learner is given gradients that are summed over the minibatch.
#pragma once

#include "Lockstep/Schedules.h"
#include "Lockstep/Variable.h"

#include <limits>
#include <unordered_set>

namespace CNTK
{
/// In order: a gradient is clipped, gets the L2 term and goes through the rule; then come the noise and the L1 step.
struct AdditionalLearningOptions
{
    double l1RegularizationWeight = 0.0;
    double l2RegularizationWeight = 0.0;
    TrainingParameterSchedule<double> gaussianNoiseInjectionStdDev = 0.0;
    double gradientClippingThresholdPerSample = std::numeric_limits<double>::infinity();
    bool gradientClippingWithTruncation = true; ///< Bounds each element, or else each gradient's norm.
    Dictionary dictOptions;
};

/// With unit gain, a gradient enters the momentum term multiplied by (1 - momentum).
CNTK_API bool DefaultUnitGainValue();
CNTK_API void SetDefaultUnitGainValue(bool value);

class CNTK_API Learner
{
public:
    static const std::wstring MinibatchSizeKey;
    static const size_t IgnoredMinibatchSize;

    virtual ~Learner();

    /// Updates the parameters, and returns false if learning has stopped.
    virtual bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradientValues, size_t trainingSampleCount,
                        bool sweepEnd) = 0;

    /// Updates with what Trainer::ComputeGradients has accumulated on this rank, which is `localSampleCount` samples.
    /// A distributed learner first sums over the ranks, so every rank must call this, even with 0.
    bool Update(size_t localSampleCount);

    virtual const std::vector<Parameter>& Parameters() const { return m_parameters; }
    virtual void ResetSmoothedGradients() = 0;

    /// The counts, the rate's schedule and what the rule remembers. A subclass must override both to be restored.
    virtual Dictionary CreateCheckpoint() { return {}; }
    virtual void RestoreFromCheckpoint(const Dictionary& checkpoint);
    virtual size_t CurrentVersion() const;

    /// For Float16 parameters, which are not supported.
    virtual void SetNeedToUpdateMasterParameter();

    void AddProgressWriters(const std::vector<ProgressWriterPtr>& progressWriters)
    {
        m_progressWriters.insert(progressWriters.begin(), progressWriters.end());
    }

    /// Replaces the schedule with one that starts now.
    virtual void ResetLearningRate(const LearningRateSchedule& learningRateSchedule);
    virtual double LearningRate() const { return GetCurrentTrainingParameterValue(m_learningRateSchedule); }
    void SetLearningRateSchedule(const LearningRateSchedule& schedule) { m_learningRateSchedule = schedule; }
    const LearningRateSchedule& GetLearningRateSchedule() const { return m_learningRateSchedule; }

    size_t TotalNumberOfSamplesSeen() const { return m_sampleCount; }
    size_t TotalNumberOfMinibatchesSeen() const { return m_minibatchCount; }
    size_t TotalNumberOfSweepsSeen() const { return m_sweepCount; }

    Dictionary& GetOptions() { return m_additionalOptions.dictOptions; }
    const Dictionary& GetOptions() const { return m_additionalOptions.dictOptions; }

    /// IgnoredMinibatchSize selects the compatible mode, in which the rule sees the mean gradient instead of the sum.
    void SetMinibatchSize(size_t minibatchSize) { GetOptions().Add(MinibatchSizeKey, minibatchSize); }
    size_t GetMinibatchSize() const { return GetOptions().GetOrElse(MinibatchSizeKey, IgnoredMinibatchSize); }
    bool IsCompatibleMode() const
    {
        return GetOptions().Contains(MinibatchSizeKey) && GetMinibatchSize() == IgnoredMinibatchSize;
    }

    template <typename T>
    static bool IsCompatibleMode(const TrainingParameterSchedule<T>& schedule)
    {
        return schedule.GetMinibatchSize() == IgnoredMinibatchSize;
    }

protected:
    Learner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
            const AdditionalLearningOptions& additionalOptions = AdditionalLearningOptions());

    template <typename ElementType>
    ElementType GetCurrentTrainingParameterValue(const TrainingParameterSchedule<ElementType>& schedule) const
    {
        return schedule[schedule.IsSweepBased() ? m_sweepCount : m_sampleCount];
    }

    std::vector<Parameter> m_parameters;
    LearningRateSchedule m_learningRateSchedule;
    size_t m_sampleCount = 0;
    size_t m_minibatchCount = 0;
    size_t m_sweepCount = 0;
    AdditionalLearningOptions m_additionalOptions;
    mutable std::unordered_set<ProgressWriterPtr> m_progressWriters;

private:
    friend struct lockstep::Access;

    std::shared_ptr<lockstep::PendingUpdate> m_pending; // Made by the first trainer that uses this learner.
};

CNTK_API LearnerPtr SGDLearner(const std::vector<Parameter>& parameters,
                               const LearningRateSchedule& learningRateSchedule,
                               AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

CNTK_API LearnerPtr MomentumSGDLearner(const std::vector<Parameter>& parameters,
                                       const LearningRateSchedule& learningRateSchedule,
                                       const MomentumSchedule& momentumSchedule, bool unitGain = DefaultUnitGainValue(),
                                       AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

CNTK_API LearnerPtr NesterovLearner(const std::vector<Parameter>& parameters,
                                    const LearningRateSchedule& learningRateSchedule,
                                    const MomentumSchedule& momentumSchedule, bool unitGain = DefaultUnitGainValue(),
                                    AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

static const MomentumSchedule DefaultVarianceMomentum = MomentumAsTimeConstantSchedule(720000.0);

CNTK_API LearnerPtr FSAdaGradLearner(const std::vector<Parameter>& parameters,
                                     const LearningRateSchedule& learningRateSchedule,
                                     const MomentumSchedule& momentumSchedule, bool unitGain = DefaultUnitGainValue(),
                                     const MomentumSchedule& varianceMomentumSchedule = DefaultVarianceMomentum,
                                     AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

CNTK_API LearnerPtr AdamLearner(const std::vector<Parameter>& parameters,
                                const LearningRateSchedule& learningRateSchedule,
                                const MomentumSchedule& momentumSchedule, bool unitGain = DefaultUnitGainValue(),
                                const MomentumSchedule& varianceMomentumSchedule = DefaultVarianceMomentum,
                                double epsilon = 1e-8, bool adamax = false,
                                AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

/// With `needAveMultiplier`, these two divide the rate by the mean of the factors that they give a parameter's
/// elements.
CNTK_API LearnerPtr AdaGradLearner(const std::vector<Parameter>& parameters,
                                   const LearningRateSchedule& learningRateSchedule, bool needAveMultiplier = true,
                                   AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

CNTK_API LearnerPtr RMSPropLearner(const std::vector<Parameter>& parameters,
                                   const LearningRateSchedule& learningRateSchedule, double gamma, double inc,
                                   double dec, double max, double min, bool needAveMultiplier = true,
                                   AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

CNTK_API LearnerPtr AdaDeltaLearner(const std::vector<Parameter>& parameters,
                                    const LearningRateSchedule& learningRateSchedule, double rho = 0.95,
                                    double epsilon = 1e-8,
                                    AdditionalLearningOptions additionalOptions = AdditionalLearningOptions());

/// Given a parameter and its gradient, returns a graph that assigns the parameter's next value.
using ParameterUpdateFunctor = std::function<FunctionPtr(Parameter, Variable)>;

CNTK_API LearnerPtr UniversalLearner(const std::vector<Parameter>& parameters, const ParameterUpdateFunctor& func);

/// Each update copies the gradients into `gradients`, which are constants, and evaluates `updateFunc`.
CNTK_API LearnerPtr UniversalLearner(const std::vector<Parameter>& parameters, const std::vector<Variable>& gradients,
                                     FunctionPtr updateFunc);
} // namespace CNTK
