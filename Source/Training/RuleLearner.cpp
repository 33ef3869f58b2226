// The built-in learners: each turns its schedules into the coefficients of one update rule.
#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Lockstep/Learners.h"
#include "Runtime/Execution.h"
#include "Training/Agreement.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
struct RuleSettings
{
    UpdateRule rule = UpdateRule::Sgd;
    MomentumSchedule momentum = 0.0;
    bool unitGain = false;
    MomentumSchedule varianceMomentum = 0.0;
    double epsilon = 0;
};

void RefuseUnsupported(const AdditionalLearningOptions& options)
{
    if (options.l1RegularizationWeight != 0 || options.l2RegularizationWeight != 0)
        ThrowNotSupportedYet("regularization");
    if (options.gaussianNoiseInjectionStdDev != AdditionalLearningOptions().gaussianNoiseInjectionStdDev)
        ThrowNotSupportedYet("noise injection");
    if (!std::isinf(options.gradientClippingThresholdPerSample))
        ThrowNotSupportedYet("gradient clipping");
}

std::string DescribeSchedule(std::string_view name, const TrainingParameterSchedule<double>& schedule)
{
    std::string text = fmt::format("a {} for minibatches of {}, by {}, of", name, schedule.GetMinibatchSize(),
                                   schedule.IsSweepBased() ? "sweeps" : "samples");
    for (const auto& [end, value] : Access::Spans(schedule))
        text += fmt::format(" {} (until {})", value, end);
    return text + "\n";
}

class RuleLearner final : public Learner, public Describable
{
public:
    RuleLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& rate, RuleSettings settings,
                const AdditionalLearningOptions& options)
        : Learner(parameters, rate, options), m_settings(std::move(settings))
    {
        if (parameters.empty() || std::unordered_set(parameters.begin(), parameters.end()).size() != parameters.size())
            ThrowInvalidArgument("a learner needs one or more parameters, each listed once");
        RefuseUnsupported(options);
        Internal::GenerateRandomSeed(); // CNTK's learners take one for their noise, and later weights must match
                                        // CNTK's.
        for (const Parameter& parameter : parameters)
            m_states.push_back(
                Storage::Zeros(StateCount(m_settings.rule) * ByteSize(parameter.GetDataType(), parameter.Shape()),
                               parameter.Value()->Device()));
    }

    bool Update(GradientMap& gradientValues, size_t trainingSampleCount, bool sweepEnd) override
    {
        if (LearningRate() == 0)
            return false;
        if (trainingSampleCount == 0)
            ThrowInvalidArgument("Update: the minibatch has no samples");

        // A bad gradient must be found before any parameter changes.
        const UpdateCoefficients<double> coefficients = CoefficientsFor(static_cast<double>(trainingSampleCount));
        m_calls.clear();
        for (size_t i = 0; i < m_parameters.size(); ++i)
        {
            const Parameter& parameter = m_parameters[i];
            m_calls.push_back({m_settings.rule, coefficients, parameter.GetDataType(), parameter.Shape().TotalSize(),
                               WritableBytesOf(*parameter.Value()), BytesOf(GradientOf(gradientValues, parameter)),
                               m_states[i]->Data()});
        }
        for (size_t i = 0; i < m_parameters.size(); ++i)
        {
            BackendFor(m_parameters[i].Value()->Device()).Update(m_calls[i]);
            m_parameters[i].RecordValueUpdate();
        }

        ++m_smoothedUpdates;
        m_sampleCount += trainingSampleCount;
        ++m_minibatchCount;
        m_sweepCount += sweepEnd ? 1 : 0;
        return true;
    }

    std::string Description() const override
    {
        constexpr std::array names{"SGD",       "momentum SGD", "Nesterov", "AdaGrad", "AdaDelta",
                                   "FSAdaGrad", "Adam",         "Adamax",   "RMSProp"};
        return fmt::format("{} with unit gain {}, epsilon {} and compatible mode {}\n",
                           names.at(static_cast<size_t>(m_settings.rule)), m_settings.unitGain, m_settings.epsilon,
                           IsCompatibleMode()) +
               DescribeSchedule("learning rate", m_learningRateSchedule) +
               DescribeSchedule("momentum", m_settings.momentum) +
               DescribeSchedule("variance momentum", m_settings.varianceMomentum);
    }

    void ResetSmoothedGradients() override
    {
        for (const std::shared_ptr<Storage>& state : m_states)
            state->Clear();
        m_smoothedUpdates = 0;
    }

private:
    static double MeantFor(const TrainingParameterSchedule<double>& schedule, double samples)
    {
        return IsCompatibleMode(schedule) ? samples : static_cast<double>(schedule.GetMinibatchSize());
    }

    double MomentumFor(const MomentumSchedule& schedule, double samples) const
    {
        return std::pow(GetCurrentTrainingParameterValue(schedule), samples / MeantFor(schedule, samples));
    }

    UpdateCoefficients<double> CoefficientsFor(double samples) const
    {
        UpdateCoefficients<double> c;
        const double divisor = IsCompatibleMode() ? samples : 1;
        c.gradientScale = 1 / divisor;
        c.rate = LearningRate() * divisor / MeantFor(m_learningRateSchedule, samples);
        c.momentum = MomentumFor(m_settings.momentum, samples);
        c.gain = m_settings.unitGain ? 1 - c.momentum : 1;
        c.varianceMomentum = MomentumFor(m_settings.varianceMomentum, samples);
        c.epsilon = m_settings.epsilon;

        const auto updates = static_cast<double>(m_smoothedUpdates + 1);
        if (m_settings.rule == UpdateRule::Adam || m_settings.rule == UpdateRule::Adamax)
            c.rate /= 1 - std::pow(c.momentum, updates);
        if (m_settings.rule == UpdateRule::Adam)
            c.rate *= std::sqrt(1 - std::pow(c.varianceMomentum, updates));
        if (!std::isfinite(c.rate) || !std::isfinite(c.momentum) || c.momentum < 0 || c.momentum > 1)
            ThrowInvalidArgument("Update: a learning rate of {} with a momentum of {} gives no usable step: the rate "
                                 "must be finite, and a momentum from 0 to 1, or below 1 for Adam",
                                 LearningRate(), GetCurrentTrainingParameterValue(m_settings.momentum));
        return c;
    }

    RuleSettings m_settings;
    std::vector<std::shared_ptr<Storage>> m_states;
    std::vector<UpdateCall> m_calls;
    size_t m_smoothedUpdates = 0;
};
} // namespace

bool DefaultUnitGainValue()
{
    return CurrentWorker().unitGainByDefault;
}

void SetDefaultUnitGainValue(bool value)
{
    CurrentWorker().unitGainByDefault = value;
}

// NOLINTBEGIN(performance-unnecessary-value-param): CNTK's signatures
LearnerPtr SGDLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                      AdditionalLearningOptions additionalOptions)
{
    return std::make_shared<RuleLearner>(parameters, learningRateSchedule, RuleSettings{}, additionalOptions);
}

LearnerPtr MomentumSGDLearner(const std::vector<Parameter>& parameters,
                              const LearningRateSchedule& learningRateSchedule,
                              const MomentumSchedule& momentumSchedule, bool unitGain,
                              AdditionalLearningOptions additionalOptions)
{
    return std::make_shared<RuleLearner>(parameters, learningRateSchedule,
                                         RuleSettings{UpdateRule::Momentum, momentumSchedule, unitGain},
                                         additionalOptions);
}

LearnerPtr AdamLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                       const MomentumSchedule& momentumSchedule, bool unitGain,
                       const MomentumSchedule& varianceMomentumSchedule, double epsilon, bool adamax,
                       AdditionalLearningOptions additionalOptions)
{
    if (epsilon < 0)
        ThrowInvalidArgument("AdamLearner: epsilon is {}, but must be at least 0", epsilon);
    const RuleSettings settings{adamax ? UpdateRule::Adamax : UpdateRule::Adam, momentumSchedule, unitGain,
                                varianceMomentumSchedule, epsilon};
    return std::make_shared<RuleLearner>(parameters, learningRateSchedule, settings, additionalOptions);
}
// NOLINTEND(performance-unnecessary-value-param)
} // namespace CNTK
