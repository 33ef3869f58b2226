#include "Execution/Vetting/LearnerCheck.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Distributed.h"

#include <cmath>

namespace lockstep::vetting
{
namespace
{
// Both are primes, so that a learner which acts on every few updates is saved in the middle of its cycle.
constexpr size_t UpdatesBefore = 11;
constexpr size_t UpdatesAfter = 13;

constexpr const char* LearnerAdvice =
    "CreateCheckpoint must save, and RestoreFromCheckpoint must restore, all that Update "
    "remembers, including counts and random generators";

ValueList WeightsOf(const CNTK::Learner& learner)
{
    ValueList weights;
    for (const CNTK::Parameter& parameter : learner.Parameters())
        weights.emplace_back(*parameter.Value());
    return weights;
}

void SetWeights(const CNTK::Learner& learner, const ValueList& weights)
{
    auto saved = weights.begin();
    for (CNTK::Parameter parameter : learner.Parameters())
        parameter.SetValue((saved++)->Value<NDArrayView>().Alias());
}

ValueList CountsOf(const CNTK::Learner& learner)
{
    return {learner.TotalNumberOfSamplesSeen(), learner.TotalNumberOfMinibatchesSeen(),
            learner.TotalNumberOfSweepsSeen()};
}

// Puts a learner and its weights back as they were, as far as the learner's own checkpoint allows.
class LearnerUndo
{
public:
    explicit LearnerUndo(CNTK::Learner& learner)
        : m_learner(learner), m_weights(WeightsOf(learner)), m_checkpoint(learner.CreateCheckpoint())
    {
    }

    LearnerUndo(const LearnerUndo&) = delete;
    LearnerUndo& operator=(const LearnerUndo&) = delete;

    ~LearnerUndo()
    {
        Guarded([&] {
            SetWeights(m_learner, m_weights);
            m_learner.RestoreFromCheckpoint(m_checkpoint);
            return Finding();
        });
    }

    const Dictionary& Checkpoint() const { return m_checkpoint; }

private:
    CNTK::Learner& m_learner;
    ValueList m_weights;
    Dictionary m_checkpoint;
};

// Makes the update with this number, and returns a digest of each parameter. Each element of a gradient gets a factor
// of its own, which is sometimes negative, so that state which follows signs or averages is used.
ValueList MakeUpdate(CNTK::Learner& learner, const Dictionary& record, size_t update)
{
    const std::vector<CNTK::Parameter> parameters = learner.Parameters();
    std::unordered_map<CNTK::Parameter, NDArrayViewPtr> gradients;
    for (size_t p = 0; p < parameters.size(); ++p)
    {
        Numbers gradient = ElementsOf(record[L"gradients"].Value<ValueList>()[p].Value<NDArrayView>());
        for (size_t i = 0; i < gradient.size(); ++i)
            gradient[i] *= 0.5 + Scattered(update * parameters.size() + p, i);
        const NDArrayViewPtr weights = parameters[p].Value();
        gradients[parameters[p]] = TensorOf(gradient, weights->GetDataType(), weights->Shape(), weights->Device());
    }

    const size_t samples = record[L"samples"].Value<size_t>();
    const bool endsSweep = update % 8 == 7;
    if (auto* distributed = dynamic_cast<CNTK::DistributedLearner*>(&learner))
    {
        const NDArrayViewPtr like = parameters.front().Value();
        const auto criterion = [&] { return TensorOf({1}, like->GetDataType(), {}, like->Device()); };
        CNTK::MinibatchInfo minibatch{false, endsSweep, samples, criterion(), criterion()};
        distributed->Update(gradients, minibatch);
    }
    else
    {
        learner.Update(gradients, samples, endsSweep);
    }

    ValueList digests;
    for (const CNTK::Parameter& parameter : parameters)
    {
        const Numbers weights = ElementsOf(*parameter.Value());
        const bool isFinite = std::ranges::all_of(weights, [](double weight) { return std::isfinite(weight); });
        const std::string_view bytes(reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(double));
        digests.emplace_back(size_t{isFinite ? MixBytes(0, bytes) : 0});
    }
    return digests;
}

// Returns an entry of the checkpoint that updates change, but that a restore leaves at its first value. The weights
// need not show that, since a counter may matter only after many updates.
std::optional<std::wstring> IgnoredEntry(const Dictionary& record, const Dictionary& first, const Dictionary& restored)
{
    const auto& recordedFirst = record[L"first"].Value<Dictionary>();
    for (const auto& [key, saved] : record[L"checkpoint"].Value<Dictionary>())
    {
        try
        {
            if (restored[key] != saved && restored[key] == first[key] && first[key] == recordedFirst[key])
                return key;
        }
        catch (const std::logic_error&) // The entry is missing from one of them, or is a schedule.
        {
            continue;
        }
    }
    return std::nullopt;
}
} // namespace

Dictionary RecordLearner(CNTK::Learner& learner, const std::unordered_map<CNTK::Parameter, NDArrayViewPtr>& gradients,
                         size_t samples)
{
    if (learner.Parameters().empty())
        ThrowInvalidArgument("the learner has no parameters");
    ValueList bases;
    for (const CNTK::Parameter& parameter : learner.Parameters())
    {
        const auto given = gradients.find(parameter);
        const bool isGiven = given != gradients.end() && given->second;
        Numbers base = isGiven ? ElementsOf(*given->second) : Numbers(parameter.Shape().TotalSize());
        if (std::ranges::all_of(base, [](double element) { return element == 0; }))
            for (size_t i = 0; i < base.size(); ++i)
                base[i] = Scattered(~bases.size(), i) / 8;
        bases.emplace_back(*TensorOf(base, parameter.GetDataType(), {base.size()}));
    }

    const LearnerUndo undo(learner);
    Dictionary record;
    record.Add(L"gradients", bases, L"samples", samples, L"first", undo.Checkpoint());
    for (size_t update = 0; update < UpdatesBefore; ++update)
        MakeUpdate(learner, record, update);
    record.Add(L"checkpoint", learner.CreateCheckpoint());
    record.Add(L"weights", WeightsOf(learner), L"counts", CountsOf(learner));
    ValueList updates;
    for (size_t update = 0; update < UpdatesAfter; ++update)
        updates.emplace_back(MakeUpdate(learner, record, UpdatesBefore + update));
    record.Add(L"updates", updates);
    return record;
}

Finding ResumeLearner(CNTK::Learner& learner, const Dictionary& record)
{
    const auto& weights = record[L"weights"].Value<ValueList>();
    const auto shapeOf = [](const DictionaryValue& saved) { return saved.Value<NDArrayView>().Shape(); };
    if (!std::ranges::equal(weights, learner.Parameters(), {}, shapeOf, &CNTK::Parameter::Shape))
        return Found(Verdict::Unchecked, "the second learner has other parameters than the first");

    const LearnerUndo undo(learner);
    learner.RestoreFromCheckpoint(record[L"checkpoint"].Value<Dictionary>());
    SetWeights(learner, weights);
    const bool hasCounts = CountsOf(learner) == record[L"counts"].Value<ValueList>();
    if (const std::optional<std::wstring> key = IgnoredEntry(record, undo.Checkpoint(), learner.CreateCheckpoint()))
        return Found(Verdict::Failed, "RestoreFromCheckpoint ignores the checkpoint's entry '{}'. {}", ToUtf8(*key),
                     LearnerAdvice);

    // A built-in distributed learner has counts of its own, so those of the learner inside it matter only to a
    // schedule.
    constexpr const char* counts = "m_sampleCount, m_minibatchCount and m_sweepCount";
    if (!hasCounts &&
        (learner.GetLearningRateSchedule().Spans().size() > 1 || dynamic_cast<CNTK::DistributedLearner*>(&learner)))
        return Found(
            Verdict::Failed,
            "the counts are lost in a resume, so schedules and sessions would start again. Save and restore {}",
            counts);

    const auto& updates = record[L"updates"].Value<ValueList>();
    for (size_t update = 0; update < updates.size(); ++update)
    {
        const ValueList digests = MakeUpdate(learner, record, UpdatesBefore + update);
        const auto differing = std::ranges::mismatch(digests, updates[update].Value<ValueList>()).in1;
        if (differing != digests.end())
            return Found(Verdict::Failed,
                         "update {} after a resume gives {} other weights than an unbroken run does. {}", update + 1,
                         Describe(learner.Parameters()[static_cast<size_t>(differing - digests.begin())]),
                         LearnerAdvice);
        if (std::ranges::count(digests, DictionaryValue(size_t{0})) != 0)
            return Found(Verdict::Unchecked, "the weights are not finite after {} updates", UpdatesBefore + update + 1);
    }
    if (updates.front() == updates.back())
        return Found(Verdict::Unchecked, "its updates do not change the weights");
    return Found(Verdict::Passed, "a new learner that resumes after {} updates makes the next {} bit for bit{}",
                 UpdatesBefore, UpdatesAfter,
                 hasCounts ? "" : fmt::format("; but restore {} before you give it a schedule or a session", counts));
}
} // namespace lockstep::vetting

CNTK::Finding CNTK::VetLearner(const std::function<LearnerPtr()>& makeLearner)
{
    using namespace lockstep::vetting;
    const LearnerPtr first = makeLearner ? makeLearner() : nullptr;
    const LearnerPtr second = first ? makeLearner() : nullptr;
    if (!second || first == second)
        lockstep::ThrowInvalidArgument("VetLearner needs a function that returns a new learner each time");
    return Guarded([&] { return ResumeLearner(*second, Reloaded(RecordLearner(*first, {}, 8))); });
}
