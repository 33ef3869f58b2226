#include "Learners/RuleLearner.h"

#include "Base/Errors.h"

namespace lockstep
{
namespace
{
using Schedule = CNTK::TrainingParameterSchedule<double>;

std::string DescribeSchedule(std::string_view name, const Schedule& schedule)
{
    std::string text = fmt::format("a {} for minibatches of {}, by {}, of", name, schedule.GetMinibatchSize(),
                                   schedule.IsSweepBased() ? "sweeps" : "samples");
    for (const auto& [end, value] : Access::Spans(schedule))
        text += fmt::format(" {} (until {})", value, end);
    return text + "\n";
}

double MeantFor(const Schedule& schedule, double samples)
{
    return CNTK::Learner::IsCompatibleMode(schedule) ? samples : static_cast<double>(schedule.GetMinibatchSize());
}

bool IsAdam(UpdateRule rule)
{
    return rule == UpdateRule::Adam || rule == UpdateRule::Adamax;
}

bool HasCount(UpdateRule rule)
{
    return IsAdam(rule) || rule == UpdateRule::FsAdaGrad || rule == UpdateRule::RmsProp;
}
} // namespace

RuleLearner::RuleLearner(const std::vector<Parameter>& parameters, const CNTK::LearningRateSchedule& rate,
                         RuleSettings settings, const CNTK::AdditionalLearningOptions& options)
    : BuiltInLearner(parameters, rate, options,
                     {StateCount(settings.rule), HasCount(settings.rule), settings.averagesMultipliers}),
      m_settings(std::move(settings))
{
    const double threshold = options.gradientClippingThresholdPerSample;
    if (std::isnan(threshold) || threshold < 0)
        ThrowInvalidArgument("the clipping threshold is {}, but must be at least 0, or infinite for no clipping",
                             threshold);
    if (!std::isfinite(options.l1RegularizationWeight) || !std::isfinite(options.l2RegularizationWeight))
        ThrowInvalidArgument("the regularization weights are {} and {}, but must be finite",
                             options.l1RegularizationWeight, options.l2RegularizationWeight);
    m_scratch.reserve(parameters.size());
    for (const Parameter& parameter : parameters)
        m_scratch.emplace_back(parameter.Value()->Device());
}

std::string RuleLearner::Description() const
{
    constexpr std::array names{"SGD",       "momentum SGD", "Nesterov", "AdaGrad", "AdaDelta",
                               "FSAdaGrad", "Adam",         "Adamax",   "RMSProp"};
    const UpdateCoefficients<double>& fixed = m_settings.fixed;
    const CNTK::AdditionalLearningOptions& options = m_additionalOptions;
    return fmt::format("{} with unit gain {}, epsilon {}, a mean multiplier {} and compatible mode {}\n",
                       names.at(static_cast<size_t>(m_settings.rule)), m_settings.unitGain, fixed.epsilon,
                       m_settings.averagesMultipliers, IsCompatibleMode()) +
           fmt::format("steps that change by {} or {}, from {} to {}\n", fixed.growth, fixed.shrinkage, fixed.leastStep,
                       fixed.greatestStep) +
           fmt::format("L1 {}, L2 {} and clipping at {} by {}\n", options.l1RegularizationWeight,
                       options.l2RegularizationWeight, options.gradientClippingThresholdPerSample,
                       options.gradientClippingWithTruncation ? "truncation" : "norm") +
           DescribeSchedule("learning rate", m_learningRateSchedule) +
           DescribeSchedule("momentum", m_settings.momentum) +
           DescribeSchedule("variance momentum", m_settings.varianceMomentum) +
           DescribeSchedule("noise", options.gaussianNoiseInjectionStdDev);
}

double RuleLearner::MomentumFor(const CNTK::MomentumSchedule& schedule, double samples) const
{
    return std::pow(GetCurrentTrainingParameterValue(schedule), samples / MeantFor(schedule, samples));
}

// FSAdaGrad counts the samples that it remembers, and the others count updates.
double RuleLearner::NextSmoothedCount(double samples) const
{
    if (m_settings.rule != UpdateRule::FsAdaGrad)
        return m_smoothedCount + 1;
    const double memory = MomentumFor(m_settings.varianceMomentum, samples);
    return memory * m_smoothedCount + (1 - memory) * samples;
}

UpdateCoefficients<double> RuleLearner::CoefficientsFor(double samples) const
{
    UpdateCoefficients<double> c = m_settings.fixed;
    const double divisor = IsCompatibleMode() ? samples : 1;
    c.gradientScale = 1 / divisor;
    c.rate = LearningRate() * divisor / MeantFor(m_learningRateSchedule, samples);
    c.momentum = MomentumFor(m_settings.momentum, samples);
    c.gain = m_settings.unitGain ? 1 - c.momentum : 1;
    c.varianceMomentum = MomentumFor(m_settings.varianceMomentum, samples);

    // The options are meant for one sample, so they grow with the samples that a gradient is the sum of.
    const CNTK::AdditionalLearningOptions& options = m_additionalOptions;
    const double summed = samples / divisor;
    if (std::isfinite(options.gradientClippingThresholdPerSample))
        (options.gradientClippingWithTruncation ? c.elementBound : c.normBound) =
            options.gradientClippingThresholdPerSample * summed;
    c.l2 = std::max(options.l2RegularizationWeight, 0.0) * summed;
    c.l1 = std::max(options.l1RegularizationWeight, 0.0) * summed * std::abs(c.rate);

    const double count = NextSmoothedCount(samples);
    c.targetSpread = std::sqrt(count);
    c.isFirst = count <= 1 ? 1 : 0;
    if (IsAdam(m_settings.rule) && options.adamBiasCorrection)
        c.rate /= 1 - std::pow(c.momentum, count);
    if (m_settings.rule == UpdateRule::Adam && options.adamBiasCorrection)
        c.rate *= std::sqrt(1 - std::pow(c.varianceMomentum, count));
    if (!std::isfinite(c.rate) || !std::isfinite(c.momentum) || c.momentum < 0 || c.momentum > 1)
        ThrowInvalidArgument("Update: a learning rate of {} with a momentum of {} gives no usable step: the rate "
                             "must be finite, and a momentum from 0 to 1, or below 1 for Adam",
                             LearningRate(), GetCurrentTrainingParameterValue(m_settings.momentum));
    if (!std::isfinite(c.varianceMomentum) || c.varianceMomentum < 0 || c.varianceMomentum > 1)
        ThrowInvalidArgument("Update: the variance momentum is {}, but must be from 0 to 1",
                             GetCurrentTrainingParameterValue(m_settings.varianceMomentum));
    return c;
}
} // namespace lockstep
