#include "Checkpoints/FiniteWeights.h"

#include "Tensor/DeferredElements.h"

#include <algorithm>
#include <cmath>

namespace lockstep
{
namespace
{
struct NonFiniteCounts
{
    size_t nans = 0;
    size_t infinities = 0;

    bool HasDiverged(size_t infinitiesBefore) const { return nans != 0 || infinities > infinitiesBefore; }
};

NonFiniteCounts CountNonFinite(const NDArrayView& view)
{
    NonFiniteCounts counts;
    WithElementType(view.GetDataType(), [&]<typename T> {
        ForEachPiece(view, [&](size_t /*offset*/, std::span<const std::byte> piece) {
            for (const T weight : std::span(reinterpret_cast<const T*>(piece.data()), piece.size() / sizeof(T)))
                if (!std::isfinite(weight))
                    ++(std::isnan(weight) ? counts.nans : counts.infinities);
        });
    });
    return counts;
}

NonFiniteCounts CountNonFinite(const Parameter& parameter)
{
    const bool isDense = !parameter.Shape().HasUnboundDimension() && !parameter.Value()->IsSparse();
    return isDense ? CountNonFinite(*parameter.Value()) : NonFiniteCounts();
}

struct SavedParameter
{
    std::wstring uid;
    NonFiniteCounts counts;
};

std::vector<SavedParameter> CountInModel(const Dictionary& model)
{
    std::vector<SavedParameter> parameters;
    for (const DictionaryValue& value : Entry<ValueList>(model, L"inputs"))
        if (const auto& leaf = value.Value<Dictionary>();
            Entry<size_t>(leaf, L"kind") == static_cast<size_t>(CNTK::VariableKind::Parameter))
            parameters.push_back(
                {Entry<std::wstring>(leaf, L"uid"), CountNonFinite(Entry<NDArrayView>(leaf, L"value"))});
    return parameters;
}

std::string DescribeDivergence(const std::string& parameter, const Replica& replica)
{
    std::string text =
        fmt::format("{} is NaN or infinite after step {}", parameter, replica.Aggregator().GetReducer().Step() - 1);
    for (Updater* updater : replica.Updaters())
        if (const std::string& first = updater->Context().check.FirstFinding(); !first.empty())
            return text += ", and the first non-finite gradient was that of " + first;
    return text;
}
} // namespace

DivergenceCheck::DivergenceCheck(const Replica& replica) : m_replica(replica)
{
    for (const Parameter& parameter : replica.Parameters())
        m_infinities.push_back(CountNonFinite(parameter).infinities);
}

std::string DivergenceCheck::Finding() const
{
    const std::vector<Parameter>& parameters = m_replica.Parameters();
    for (size_t i = 0; i < parameters.size(); ++i)
        if (CountNonFinite(parameters[i]).HasDiverged(m_infinities[i]))
            return DescribeDivergence(Describe(parameters[i]), m_replica);
    return {};
}

void RequireNoFinding(const std::string& finding)
{
    if (!finding.empty())
        ThrowRuntimeError(
            "training has diverged, and these weights are not saved: {}. Check the data and the learning rate",
            finding);
}

void RequireNoDivergenceSince(const CheckpointFiles& files, const Dictionary& model, const Replica& replica)
{
    const std::vector<SavedParameter> now = CountInModel(model);
    if (std::ranges::none_of(now, [](const SavedParameter& each) { return each.counts.HasDiverged(0); }))
        return;
    std::vector<SavedParameter> before;
    try
    {
        before = CountInModel(files.PeekModel());
    }
    catch (const std::runtime_error&)
    {
        return; // There is no model to lose.
    }
    if (std::ranges::any_of(before, [](const SavedParameter& each) { return each.counts.nans != 0; }))
        return;
    before.resize(now.size());
    for (size_t i = 0; i < now.size(); ++i)
    {
        if (!now[i].counts.HasDiverged(before[i].counts.infinities))
            continue;
        const auto parameter = std::ranges::find(replica.Parameters(), now[i].uid, &Parameter::Uid);
        ThrowRuntimeError(
            "{}, so the finite checkpoint '{}' is kept: check the data and the learning rate, or save to another name",
            DescribeDivergence(parameter == replica.Parameters().end() ? ToUtf8(now[i].uid) : Describe(*parameter),
                               replica),
            files.ModelPath().string());
    }
}
} // namespace lockstep
