#include "BrainScript/Actions/LocalLearners.h"

namespace lockstep::brainscript
{
namespace
{
using RuleKind = RuleSettings::Kind;

// Entries of CNTK's checkpoint of a learner, which is the one way to set them.
constexpr const wchar_t* SweepCountKey = L"sweepCount";
constexpr const wchar_t* StepCountKey = L"smoothed_count";

// SGD's Adam corrects the bias of the first step in every step. AdamLearner does the same with this factor in its rate,
// once it has counted so many steps that its own correction is gone.
constexpr double EndlessSteps = 1e18;

double RateFactorOf(const RuleSettings& rule)
{
    return rule.kind == RuleKind::Adam ? std::sqrt(1 - rule.adamVarianceMomentum) / (1 - rule.adamMomentum) : 1;
}

cntk::LearnerPtr LearnerFor(const std::vector<cntk::Parameter>& parameters, const SgdSettings& sgd, bool isRegularized)
{
    const RuleSettings& rule = sgd.rule;
    cntk::AdditionalLearningOptions options;
    options.l1RegularizationWeight = isRegularized ? rule.l1 / RateFactorOf(rule) : 0;
    options.l2RegularizationWeight = isRegularized ? rule.l2 : 0;
    options.gaussianNoiseInjectionStdDev = rule.noise;
    options.gradientClippingThresholdPerSample = rule.clippingThreshold;
    options.gradientClippingWithTruncation = rule.clipsByTruncation;
    const cntk::LearningRateSchedule rate(0.0, 1);
    const cntk::MomentumSchedule momentum = cntk::TrainingParameterPerSampleSchedule(sgd.momenta.values);
    switch (rule.kind)
    {
    case RuleKind::Momentum: break;
    case RuleKind::Nesterov: return NesterovLearner(parameters, rate, momentum, true, options);
    case RuleKind::AdaGrad: return AdaGradLearner(parameters, rate, rule.averagesMultipliers, options);
    case RuleKind::RmsProp:
        return RMSPropLearner(parameters, rate, rule.rmsGamma, rule.rmsIncrease, rule.rmsDecrease, rule.rmsMost,
                              rule.rmsLeast, rule.averagesMultipliers, options);
    case RuleKind::FsAdaGrad:
        return FSAdaGradLearner(parameters, rate, momentum, true,
                                cntk::MomentumAsTimeConstantSchedule(rule.varianceTimeConstant), options);
    case RuleKind::Adam:
        return AdamLearner(parameters, rate, rule.adamMomentum, true, rule.adamVarianceMomentum, rule.adamEpsilon,
                           false, options);
    }
    return MomentumSGDLearner(parameters, rate, momentum, true, options);
}

std::unordered_set<cntk::Variable> NormalizationParameters(const cntk::FunctionPtr& graph)
{
    std::unordered_set<cntk::Variable> parameters;
    for (const cntk::FunctionPtr& normalization : PrimitivesNamed(L"BatchNormalization", graph->CloneFlattened()))
    {
        const std::vector<cntk::Variable> operands = normalization->Inputs();
        for (const cntk::Parameter& parameter : cntk::Combine({operands[1], operands[2]})->Parameters())
            parameters.insert(parameter);
    }
    return parameters;
}
} // namespace

std::vector<cntk::FunctionPtr> PrimitivesNamed(const std::wstring& operation, const cntk::FunctionPtr& graph)
{
    std::vector<cntk::FunctionPtr> found;
    graph->PreorderTraverse(
        [&](const cntk::FunctionPtr& function) {
            if (function->OpName() == operation && !function->IsBlock())
                found.push_back(function);
        },
        true);
    return found;
}

LocalLearners::LocalLearners(const SgdSettings& sgd, const Network& network, const cntk::FunctionPtr& criterion)
    : m_rule(sgd.rule)
{
    const std::unordered_set<cntk::Variable> unregularized = m_rule.regularizesBatchNormalization
                                                                 ? std::unordered_set<cntk::Variable>()
                                                                 : NormalizationParameters(criterion);
    std::map<std::pair<double, bool>, std::vector<cntk::Parameter>> groups;
    for (const cntk::Parameter& parameter : criterion->Parameters())
    {
        const auto own = network.learningRateMultipliers.find(parameter);
        const double multiplier = own == network.learningRateMultipliers.end() ? 1 : own->second;
        if (multiplier != 0)
            groups[{multiplier, !unregularized.contains(parameter)}].push_back(parameter);
    }
    if (groups.empty())
        throw std::runtime_error("there is nothing to train: the criterion depends on no learnable parameter");
    for (const auto& [kind, parameters] : groups)
    {
        m_multipliers.push_back(kind.first);
        m_learners.push_back(LearnerFor(parameters, sgd, kind.second));
    }
}

std::vector<cntk::Parameter> LocalLearners::Parameters() const
{
    std::vector<cntk::Parameter> parameters;
    for (const cntk::LearnerPtr& learner : m_learners)
        parameters.insert(parameters.end(), learner->Parameters().begin(), learner->Parameters().end());
    return parameters;
}

// The momentum has a value for each sweep, so the learner is told that the epoch is its sweep.
void LocalLearners::BeginEpoch(size_t epoch, double rate)
{
    for (size_t i = 0; i < m_learners.size(); ++i)
    {
        cntk::Dictionary state = m_learners[i]->CreateCheckpoint();
        state[SweepCountKey] = epoch;
        if (m_rule.kind == RuleKind::Adam)
            state[StepCountKey] = EndlessSteps;
        m_learners[i]->RestoreFromCheckpoint(state);
        m_learners[i]->SetLearningRateSchedule({rate * m_multipliers[i] * RateFactorOf(m_rule), 1});
    }
}

void LocalLearners::ResetMomentum()
{
    const bool counts =
        m_rule.kind == RuleKind::RmsProp || m_rule.kind == RuleKind::FsAdaGrad || m_rule.kind == RuleKind::Adam;
    for (const cntk::LearnerPtr& learner : m_learners)
    {
        const cntk::DictionaryValue steps =
            counts ? learner->CreateCheckpoint()[StepCountKey] : cntk::DictionaryValue();
        learner->ResetSmoothedGradients();
        if (!counts)
            continue;
        cntk::Dictionary state = learner->CreateCheckpoint();
        state[StepCountKey] = steps;
        learner->RestoreFromCheckpoint(state);
    }
}

SavedValues LocalLearners::Save() const
{
    SavedValues saved;
    saved.reserve(m_learners.size());
    for (const cntk::LearnerPtr& learner : m_learners)
        saved.emplace_back(learner->CreateCheckpoint());
    return saved;
}

void LocalLearners::Restore(const SavedValues& saved)
{
    if (saved.size() != m_learners.size())
        throw std::runtime_error(
            fmt::format("it has {} groups of parameters, but the config makes {}", saved.size(), m_learners.size()));
    for (size_t i = 0; i < saved.size(); ++i)
        m_learners[i]->RestoreFromCheckpoint(saved[i].Value<cntk::Dictionary>());
}
} // namespace lockstep::brainscript
