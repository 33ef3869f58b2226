// The update rule and its schedules.
#include "BrainScript/Port/Program.h"

#include <fmt/format.h>

namespace lockstep::brainscript::port
{
namespace
{
using RuleKind = RuleSettings::Kind;
using Conversion = std::function<double(double)>;

// The config has floats, so a number that it gave may come back a little off.
std::string ShortestNear(double number, double least, double most)
{
    for (int digits = 1; digits < 9; ++digits)
        if (const double near = std::stod(fmt::format("{:.{}g}", number, digits));
            near >= std::min(least, most) && near <= std::max(least, most))
            return NumberText(near);
    return NumberText(number);
}

// One number, or pairs of a count of epochs and their number. `convert` takes a value for one sample to another unit.
std::string SpansText(const PerEpoch<double>& schedule, size_t epochs, const Conversion& convert)
{
    constexpr double rounding = 1.2e-7; // Of two operations on floats.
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

// The config gave a schedule in whichever unit has the roundest numbers. Each form is its spans, and the text around.
std::string RoundestOf(const std::vector<std::pair<std::string, std::string>>& forms)
{
    const auto& [spans, statement] =
        *std::ranges::min_element(forms, {}, [](const auto& form) { return form.first.size(); });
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

std::string RuleCall(const RuleSettings& rule, const std::string& rate, const std::string& options)
{
    const std::string start = "(parameters, " + rate;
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
                           Shown(rule.rmsMost), Shown(rule.rmsLeast), rule.averagesMultipliers, options);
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
    const auto set = [&](const char* key, const std::string& value, bool differs) {
        text += differs ? fmt::format("    options.{} = {};\n", key, value) : "";
    };
    set("l1RegularizationWeight", Shown(rule.l1) + (rule.kind == RuleKind::Adam ? " / firstStep" : ""), rule.l1 != 0);
    set("l2RegularizationWeight", Shown(rule.l2), rule.l2 != 0);
    set("gaussianNoiseInjectionStdDev", Shown(rule.noise), rule.noise != 0);
    set("gradientClippingThresholdPerSample", Shown(rule.clippingThreshold), std::isfinite(rule.clippingThreshold));
    set("gradientClippingWithTruncation", "false", std::isfinite(rule.clippingThreshold) && !rule.clipsByTruncation);
    return text.empty() ? text : "    AdditionalLearningOptions options;\n" + text;
}
} // namespace

std::string PortLearners(const SgdSettings& sgd, const std::map<std::string, double>& rateMultipliers, Program& program)
{
    const RuleSettings& rule = sgd.rule;
    std::string text = RateStatement(sgd);
    if (rule.kind != RuleKind::AdaGrad && rule.kind != RuleKind::RmsProp && rule.kind != RuleKind::Adam)
        text += MomentumStatement(sgd);
    if (rule.kind == RuleKind::Adam)
        text += fmt::format(
            "    // BrainScript's Adam corrects every step for the bias of the first. See BeginEpoch below.\n"
            "    const double firstStep = std::sqrt(1 - {}) / (1 - {});\n",
            Shown(rule.adamVarianceMomentum), Shown(rule.adamMomentum));
    const std::string options = OptionStatements(rule);
    text += options;

    const bool sparesNormalization = !rule.regularizesBatchNormalization && (rule.l1 != 0 || rule.l2 != 0);
    const std::string rate = rule.kind == RuleKind::Adam ? "Scaled(rate, firstStep)" : "rate";
    if (rateMultipliers.empty() && !sparesNormalization)
        return text + fmt::format("    const std::vector<Parameter> parameters = criterion->Parameters();\n"
                                  "    const std::vector<LearnerPtr> learners{{{}}};\n",
                                  RuleCall(rule, rate, options.empty() ? "" : ", options"));

    program.helpers.insert(Helper::Groups);
    std::vector<std::string> entries;
    entries.reserve(rateMultipliers.size());
    for (const auto& [name, multiplier] : rateMultipliers)
        entries.push_back(fmt::format("{{{}, {}}}", QuotedWide(name), Shown(multiplier)));
    text += fmt::format("    const std::map<std::wstring, double> rateMultipliers{{{}}};\n"
                        "    std::vector<LearnerPtr> learners;\n"
                        "    for (const auto& [group, parameters] : GroupsOf(criterion, rateMultipliers))\n    {{\n",
                        fmt::join(entries, ", "));
    if (sparesNormalization)
        text += "        AdditionalLearningOptions own = options;\n        if (group.isNormalization)\n"
                "            own.l1RegularizationWeight = own.l2RegularizationWeight = 0;\n";
    return text + fmt::format("        learners.push_back({});\n    }}\n",
                              RuleCall(rule, "Scaled(" + rate + ", group.rateMultiplier)",
                                       sparesNormalization ? ", own"
                                       : options.empty()   ? ""
                                                           : ", options"));
}
} // namespace lockstep::brainscript::port
