#include "Distributed/ReplicaCheck.h"

#include "Base/Text.h"
#include "Distributed/ObjectCollectives.h"
#include "Lockstep/Function.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace lockstep
{
namespace
{
constexpr const char* ComparingReplicas = "the comparison of the ranks' settings and weights";

const std::wstring& DropoutRateKey()
{
    static const std::wstring key = L"dropoutRate";
    return key;
}

double DropoutRateOf(const CNTK::FunctionPtr& dropout)
{
    return dropout->Attributes()[DropoutRateKey()].Value<double>();
}
} // namespace

void ReplicaCheck::Add(const CNTK::Variable& variable)
{
    Watched& watched = m_watched.emplace_back(Watched{variable, variable.GetValue()});
    watched.acceptedCount = watched.Writes();
}

void ReplicaCheck::WatchWeights(const std::vector<Parameter>& weights)
{
    m_watched.clear();
    for (const Parameter& weight : weights)
        Add(weight);
    m_weightCount = weights.size();
}

void ReplicaCheck::WatchOthers(const std::vector<CNTK::Variable>& values,
                               std::vector<CNTK::FunctionPtr> randomFunctions)
{
    m_watched.resize(m_weightCount);
    std::unordered_set<CNTK::Variable> known;
    for (const Watched& weight : m_watched)
        known.insert(weight.variable);
    for (const CNTK::Variable& value : values)
        if (!value.GetValue()->IsSparse() && known.insert(value).second)
            Add(value);
    m_dropouts = std::move(randomFunctions);
    std::erase_if(m_dropouts,
                  [](const CNTK::FunctionPtr& function) { return !function->Attributes().Contains(DropoutRateKey()); });
}

ReplicaCheck::Votes ReplicaCheck::Cast(const Optimizer& optimizer, size_t step) const
{
    const CurrentSettings settings = optimizer.Settings();
    uint64_t digest = Mix(settings.isCompatibleMode ? 2 : 0, settings.hasHistory ? 1 : 0);
    for (const double number :
         {settings.rate, settings.rateMinibatchSize, settings.momentum, settings.varianceMomentum, settings.noise})
        digest = Mix(digest, std::bit_cast<uint64_t>(number));
    for (const CNTK::FunctionPtr& dropout : m_dropouts)
        digest = Mix(digest, std::bit_cast<uint64_t>(DropoutRateOf(dropout)));
    bool hasWrittenWeights = false;
    for (size_t i = 0; i < m_watched.size(); ++i)
    {
        const size_t writes = m_watched[i].Writes();
        digest = Mix(digest, writes);
        hasWrittenWeights = hasWrittenWeights || (writes != 0 && i < m_weightCount);
    }
    return {Vote::For(digest, step), hasWrittenWeights ? 1.0 : 0.0};
}

void ReplicaCheck::Judge(const Votes& sums, const Optimizer& optimizer, bool hasSamples, const ProcessGroup& group)
{
    m_budget = std::min(m_budget + 1, FullBudget);
    if (!sums.state.IsUnanimous())
    {
        CompareSettings(optimizer.Settings(), group);
        CompareWrittenValues(hasSamples, group);
    }
    else if (sums.ranksWithWrittenWeights > 0 && m_budget >= StepsPerComparison)
    {
        CompareWrittenValues(hasSamples, group);
        m_budget -= StepsPerComparison;
    }
    m_hasPassed = true;
}

void ReplicaCheck::BeginSharedWrites()
{
    for (Watched& watched : m_watched)
        watched.writesBeforePass = watched.Writes();
}

void ReplicaCheck::EndSharedWrites()
{
    for (Watched& watched : m_watched)
        watched.acceptedCount += watched.Writes() - watched.writesBeforePass;
}

void ReplicaCheck::EndStep()
{
    if (std::exchange(m_hasPassed, false))
        for (Watched& watched : m_watched)
            watched.acceptedCount += watched.Writes();
}

void ReplicaCheck::CompareSettings(const CurrentSettings& settings, const ProcessGroup& group) const
{
    std::string lines = fmt::format(
        "the learning rate {} for {}\nthe momentum {}\nthe variance momentum {}\nthe noise {}\ncompatible mode "
        "{}\n{}\n",
        settings.rate,
        settings.rateMinibatchSize == 0 ? "any minibatch"
                                        : fmt::format("minibatches of {}", settings.rateMinibatchSize),
        settings.momentum, settings.varianceMomentum, settings.noise, settings.isCompatibleMode,
        settings.hasHistory ? "the smoothed gradients of earlier steps" : "smoothed gradients that have been reset");
    for (const CNTK::FunctionPtr& dropout : m_dropouts)
        lines += fmt::format("the dropout rate {}\n", DropoutRateOf(dropout));
    RequireSameLines(
        group, lines, ComparingReplicas,
        fmt::format("the ranks' settings differ in step {} (change a rate or a schedule, or reset a learner, "
                    "on every rank in the same step)",
                    group.step));
}

void ReplicaCheck::CompareWrittenValues(bool hasSamples, const ProcessGroup& group) const
{
    // A rank without samples may well skip a write that goes with its samples.
    std::vector<double> counts(2 * m_watched.size()); // For each value, the ranks that wrote it and those that did not.
    for (size_t i = 0; i < m_watched.size(); ++i)
        if (const bool isWritten = m_watched[i].Writes() != 0; isWritten || hasSamples)
            counts[2 * i + (isWritten ? 0 : 1)] = 1;
    group.AllReduce(counts, group.WaitContextFor(ComparingReplicas));

    std::string lines;
    for (size_t i = 0; i < m_watched.size(); ++i)
    {
        const CNTK::Variable& variable = m_watched[i].variable;
        if (counts[2 * i] != 0 && (i < m_weightCount || counts[2 * i + 1] != 0))
            lines += fmt::format("the {} '{}' {} with values whose hash is {:016x}\n",
                                 variable.IsParameter() ? "parameter" : "constant", ToUtf8(variable.Name()),
                                 Describe(variable.Shape()), DigestOf(*m_watched[i].value));
    }
    RequireSameLines(group, lines, ComparingReplicas,
                     fmt::format("the ranks' weights differ in step {}, because the program has changed them (set or "
                                 "restore the same values on every rank in the same step)",
                                 group.step));
}
} // namespace lockstep
