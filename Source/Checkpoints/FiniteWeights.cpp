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

NonFiniteCounts CountNonFinite(const CNTK::Variable& weight)
{
    const bool isDense = !weight.Shape().HasUnboundDimension() && !weight.GetValue()->IsSparse();
    return isDense ? CountNonFinite(*weight.GetValue()) : NonFiniteCounts();
}

// One outlier can make a running variance infinite for good, while all parameters stay finite. Other constants are left
// out, because a program may put infinities into them at any time, for example as a mask.
std::vector<CNTK::Variable> WeightsOf(const Replica& replica)
{
    std::vector<CNTK::Variable> weights(replica.Parameters().begin(), replica.Parameters().end());
    weights.insert(weights.end(), replica.RunningStatistics().begin(), replica.RunningStatistics().end());
    return weights;
}

struct SavedWeight
{
    std::wstring uid;
    NonFiniteCounts counts;
};

// Returns an entry for each variable of this kind. Only those for whose index and uid `isWanted` holds are read.
std::vector<SavedWeight> CountInModel(const Dictionary& model, CNTK::VariableKind kind,
                                      const std::function<bool(size_t, const std::wstring&)>& isWanted)
{
    std::vector<SavedWeight> weights;
    for (const DictionaryValue& value : Entry<ValueList>(model, L"inputs"))
        if (const auto& leaf = value.Value<Dictionary>(); Entry<size_t>(leaf, L"kind") == static_cast<size_t>(kind))
        {
            const auto& uid = Entry<std::wstring>(leaf, L"uid");
            weights.push_back({uid, isWanted(weights.size(), uid) ? CountNonFinite(Entry<NDArrayView>(leaf, L"value"))
                                                                  : NonFiniteCounts()});
        }
    return weights;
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

// Compares the weights of one kind, which are matched by their order because uids differ between runs.
void RequireNoDivergenceOf(CNTK::VariableKind kind, const CheckpointFiles& files, const Dictionary& model,
                           const Replica& replica)
{
    const std::vector<CNTK::Variable> weights = WeightsOf(replica);
    const auto find = [&](const std::wstring& uid) { return std::ranges::find(weights, uid, &CNTK::Variable::Uid); };
    const auto isWeight = [&](const std::wstring& uid) {
        return kind == CNTK::VariableKind::Parameter || find(uid) != weights.end();
    };
    const std::vector<SavedWeight> now =
        CountInModel(model, kind, [&](size_t /*index*/, const std::wstring& uid) { return isWeight(uid); });
    if (std::ranges::none_of(now, [](const SavedWeight& each) { return each.counts.HasDiverged(0); }))
        return;
    std::vector<SavedWeight> before;
    try
    {
        before = CountInModel(files.PeekModel(), kind, [&](size_t index, const std::wstring& /*uid*/) {
            return index < now.size() && isWeight(now[index].uid);
        });
    }
    catch (const std::runtime_error&)
    {
        return; // There is no model to lose.
    }
    if (std::ranges::any_of(before, [](const SavedWeight& each) { return each.counts.nans != 0; }))
        return;
    before.resize(now.size());
    for (size_t i = 0; i < now.size(); ++i)
    {
        if (!now[i].counts.HasDiverged(before[i].counts.infinities))
            continue;
        const auto weight = find(now[i].uid);
        ThrowRuntimeError(
            "{}, so the finite checkpoint '{}' is kept: check the data and the learning rate, or save to another name",
            DescribeDivergence(weight == weights.end() ? ToUtf8(now[i].uid) : Describe(*weight), replica),
            files.ModelPath().string());
    }
}
} // namespace

DivergenceCheck::DivergenceCheck(const Replica& replica) : m_replica(replica)
{
    for (const CNTK::Variable& weight : WeightsOf(replica))
        m_infinities.push_back(CountNonFinite(weight).infinities);
}

std::string DivergenceCheck::Finding() const
{
    const std::vector<CNTK::Variable> weights = WeightsOf(m_replica);
    for (size_t i = 0; i < weights.size(); ++i)
        if (CountNonFinite(weights[i]).HasDiverged(m_infinities[i]))
            return DescribeDivergence(Describe(weights[i]), m_replica);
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
    RequireNoDivergenceOf(CNTK::VariableKind::Parameter, files, model, replica);
    RequireNoDivergenceOf(CNTK::VariableKind::Constant, files, model, replica);
}
} // namespace lockstep
