// The public functions that make a learner for each update rule.
#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Learners/RuleLearner.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
LearnerPtr Make(const std::vector<Parameter>& parameters, const LearningRateSchedule& rate,
                const AdditionalLearningOptions& options, RuleSettings settings)
{
    return std::make_shared<RuleLearner>(parameters, rate, std::move(settings), options);
}

void Require(bool holds, std::string_view setting, double value, std::string_view range)
{
    if (!holds)
        ThrowInvalidArgument("{} is {}, but must be {}", setting, value, range);
}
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
    return Make(parameters, learningRateSchedule, additionalOptions, {});
}

LearnerPtr MomentumSGDLearner(const std::vector<Parameter>& parameters,
                              const LearningRateSchedule& learningRateSchedule,
                              const MomentumSchedule& momentumSchedule, bool unitGain,
                              AdditionalLearningOptions additionalOptions)
{
    return Make(parameters, learningRateSchedule, additionalOptions,
                {UpdateRule::Momentum, momentumSchedule, unitGain});
}

LearnerPtr NesterovLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                           const MomentumSchedule& momentumSchedule, bool unitGain,
                           AdditionalLearningOptions additionalOptions)
{
    return Make(parameters, learningRateSchedule, additionalOptions,
                {UpdateRule::Nesterov, momentumSchedule, unitGain});
}

LearnerPtr FSAdaGradLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                            const MomentumSchedule& momentumSchedule, bool unitGain,
                            const MomentumSchedule& varianceMomentumSchedule,
                            AdditionalLearningOptions additionalOptions)
{
    return Make(parameters, learningRateSchedule, additionalOptions,
                {UpdateRule::FsAdaGrad, momentumSchedule, unitGain, varianceMomentumSchedule});
}

LearnerPtr AdamLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                       const MomentumSchedule& momentumSchedule, bool unitGain,
                       const MomentumSchedule& varianceMomentumSchedule, double epsilon, bool adamax,
                       AdditionalLearningOptions additionalOptions)
{
    Require(epsilon >= 0, "AdamLearner: epsilon", epsilon, "at least 0");
    return Make(parameters, learningRateSchedule, additionalOptions,
                {adamax ? UpdateRule::Adamax : UpdateRule::Adam,
                 momentumSchedule,
                 unitGain,
                 varianceMomentumSchedule,
                 false,
                 {.epsilon = epsilon}});
}

LearnerPtr AdaGradLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                          bool needAveMultiplier, AdditionalLearningOptions additionalOptions)
{
    return Make(parameters, learningRateSchedule, additionalOptions,
                {.rule = UpdateRule::AdaGrad, .averagesMultipliers = needAveMultiplier});
}

LearnerPtr RMSPropLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                          double gamma, double inc, double dec, double max, double min, bool needAveMultiplier,
                          AdditionalLearningOptions additionalOptions)
{
    Require(gamma > 0 && gamma < 1, "RMSPropLearner: gamma", gamma, "between 0 and 1");
    Require(inc > 1, "RMSPropLearner: inc", inc, "above 1");
    Require(dec > 0 && dec < 1, "RMSPropLearner: dec", dec, "between 0 and 1");
    Require(min > 0, "RMSPropLearner: min", min, "above 0");
    Require(max > min, "RMSPropLearner: max", max, "above min");
    return Make(parameters, learningRateSchedule, additionalOptions,
                {.rule = UpdateRule::RmsProp,
                 .varianceMomentum = gamma,
                 .averagesMultipliers = needAveMultiplier,
                 .fixed = {.growth = inc, .shrinkage = dec, .greatestStep = max, .leastStep = min}});
}

LearnerPtr AdaDeltaLearner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                           double rho, double epsilon, AdditionalLearningOptions additionalOptions)
{
    Require(rho >= 0 && rho <= 1, "AdaDeltaLearner: rho", rho, "from 0 to 1");
    Require(epsilon >= 0, "AdaDeltaLearner: epsilon", epsilon, "at least 0");
    return Make(parameters, learningRateSchedule, additionalOptions,
                {.rule = UpdateRule::AdaDelta, .varianceMomentum = rho, .fixed = {.epsilon = epsilon}});
}
// NOLINTEND(performance-unnecessary-value-param)
} // namespace CNTK
