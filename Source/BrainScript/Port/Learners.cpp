// The statements for a train command's learner and its schedules.
#include "BrainScript/Port/Program.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
namespace
{
using RuleKind = RuleSettings::Kind;
using Conversion = std::function<double(double)>;

// Returns the shortest decimal between the two bounds. The settings keep floats, so converting one back to the config's
// unit gives a number that is slightly off.
std::string ShortestNear(double number, double least, double most)
{
    for (int digits = 1; digits < 9; ++digits)
        if (const double near = std::stod(fmt::format("{:.{}g}", number, digits));
            near >= std::min(least, most) && near <= std::max(least, most))
            return NumberText(near);
    return NumberText(number);
}

// Returns one number, or the schedule's EpochSpans. `convert` takes a value for one sample to the unit that is shown.
std::string SpansText(const PerEpoch<double>& schedule, size_t epochs, const Conversion& convert)
{
    constexpr double rounding = 1.2e-7; // The error of two operations on floats.
    std::vector<std::pair<size_t, std::string>> spans;
    for (size_t epoch = 0; epoch < std::clamp<size_t>(epochs, 1, schedule.values.size()); ++epoch)
    {
        const double value = schedule[epoch];
        const std::string text =
            ShortestNear(convert(value), convert(value * (1 - rounding)), convert(value * (1 + rounding)));
        if (spans.empty() || spans.back().second != text)
            spans.emplace_back(0, text);
        ++spans.back().first;
    }
    std::vector<std::string> items;
    items.reserve(spans.size());
    for (const auto& [count, text] : spans)
        items.push_back(fmt::format("{{{}, {}}}", count, text));
    return spans.size() == 1 ? spans[0].second : fmt::format("EpochSpans{{{}}}, EachEpoch", fmt::join(items, ", "));
}

// Chooses the unit in which the schedule has the fewest significant digits, which is most likely the one that the
// config used. Each form is the text of the values, and a statement with {} in their place.
std::string RoundestOf(const std::vector<std::pair<std::string, std::string>>& forms)
{
    const auto& [spans, statement] = *std::ranges::min_element(forms, {}, [](const auto& form) {
        const auto isSignificant = [](char letter) { return letter >= '1' && letter <= '9'; };
        return std::pair(std::ranges::count_if(form.first, isSignificant), form.first.size());
    });
    return fmt::format(fmt::runtime(statement), spans);
}

std::string RateStatement(const SgdSettings& sgd)
{
    const auto form = [&](size_t samples) {
        return std::pair(
            SpansText(sgd.rates, sgd.epochs, [=](double rate) { return rate * static_cast<double>(samples); }),
            fmt::format("    const LearningRateSchedule rate({{}}, /*minibatchSize=*/{});\n", samples));
    };
    return RoundestOf({form(1), form(sgd.minibatchSizes[0])});
}

std::string MomentumStatement(const SgdSettings& sgd)
{
    const auto form = [&](size_t samples) {
        return std::pair(
            SpansText(sgd.momenta, sgd.epochs, [=](double momentum) { return std::pow(momentum, samples); }),
            fmt::format("    const MomentumSchedule momentum({{}}, /*minibatchSize=*/{});\n", samples));
    };
    return RoundestOf({form(sgd.minibatchSizes[0]),
                       form(1),
                       {SpansText(sgd.momenta, sgd.epochs, [](double momentum) { return -1 / std::log(momentum); }),
                        "    const MomentumSchedule momentum = MomentumAsTimeConstantSchedule({});\n"}});
}

std::string Shown(double number)
{
    return NumberText(Unrounded(number));
}

std::string RuleCall(const RuleSettings& rule)
{
    const std::string start = "(parameters, epochRate";
    const std::string options = ", learnerOptions";
    const std::string momentum = start + ", momentum, /*unitGain=*/true";
    switch (rule.kind)
    {
    case RuleKind::Momentum: break;
    case RuleKind::Nesterov: return "NesterovLearner" + momentum + options + ")";
    case RuleKind::AdaGrad:
        return fmt::format("AdaGradLearner{}, /*needAveMultiplier=*/{}{})", start, rule.averagesMultipliers, options);
    case RuleKind::RmsProp:
        return fmt::format("RMSPropLearner{}, /*gamma=*/{}, /*inc=*/{}, /*dec=*/{}, /*max=*/{}, /*min=*/{}, "
                           "/*needAveMultiplier=*/{}{})",
                           start, Shown(rule.rmsGamma), Shown(rule.rmsIncrease), Shown(rule.rmsDecrease),
                           Shown(rule.rmsMax), Shown(rule.rmsMin), rule.averagesMultipliers, options);
    case RuleKind::FsAdaGrad:
        return fmt::format("FSAdaGradLearner{}, MomentumAsTimeConstantSchedule({:#}){})", momentum,
                           rule.varianceTimeConstant, options);
    case RuleKind::Adam:
        return fmt::format("AdamLearner{}, MomentumSchedule({}), /*unitGain=*/true, MomentumSchedule({}), "
                           "/*epsilon=*/{}, /*adamax=*/false{})",
                           start, Shown(rule.adamMomentum), Shown(rule.adamVarianceMomentum), Shown(rule.adamEpsilon),
                           options);
    }
    return "MomentumSGDLearner" + momentum + options + ")";
}

std::string OptionStatements(const RuleSettings& rule)
{
    std::string text;
    const auto set = [&](const std::string& key, const std::string& value, bool differs) {
        text += SetOption("learnerOptions." + key, value, differs);
    };
    const bool isAdam = rule.kind == RuleKind::Adam;
    if (isAdam)
        text += "    // BrainScript's Adam applies the bias correction of the first step in every step.\n" +
                SetOption("learningRateScale", fmt::format("std::sqrt(1 - {}) / (1 - {})",
                                                           Shown(rule.adamVarianceMomentum), Shown(rule.adamMomentum)));
    set("adamBiasCorrection", "false", isAdam);
    set("l1RegularizationWeight", Shown(rule.l1) + (isAdam ? " / options.learningRateScale" : ""), rule.l1 != 0);
    set("l2RegularizationWeight", Shown(rule.l2), rule.l2 != 0);
    set("gaussianNoiseInjectionStdDev", Shown(rule.noise), rule.noise != 0);
    set("gradientClippingThresholdPerSample", Shown(rule.clippingThreshold), std::isfinite(rule.clippingThreshold));
    set("gradientClippingWithTruncation", "false", std::isfinite(rule.clippingThreshold) && !rule.clipsByTruncation);
    return text + SetOption("regularizeBatchNormalization", "false", !rule.regularizesBatchNormalization);
}
} // namespace

std::string PortLearners(const SgdSettings& sgd)
{
    const RuleSettings& rule = sgd.rule;
    const bool hasMomentum =
        rule.kind != RuleKind::AdaGrad && rule.kind != RuleKind::RmsProp && rule.kind != RuleKind::Adam;
    return RateStatement(sgd) + (hasMomentum ? MomentumStatement(sgd) : "") + SetOption("learningRates", "rate") +
           OptionStatements(rule) +
           SetOption("createLearner",
                     fmt::format("[{}](const auto& parameters, const auto& epochRate, const auto& learnerOptions) {{\n"
                                 "        return {};\n    }}",
                                 hasMomentum ? "&" : "", RuleCall(rule)));
}
} // namespace lockstep::brainscript::port
