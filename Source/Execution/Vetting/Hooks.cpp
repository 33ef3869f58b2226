#include "Execution/Vetting/Hooks.h"

#include "Base/Environment.h"
#include "Execution/Vetting/GradientCheck.h"
#include "Execution/Vetting/LearnerCheck.h"
#include "Execution/Vetting/Notebook.h"
#include "Execution/Vetting/SourceCheck.h"
#include "Graph/ValueWatcher.h"
#include "Lockstep/Distributed.h"

#include <bit>
#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <thread>

namespace lockstep::vetting
{
const bool IsOn = IsSet(FolderVariable);

namespace
{
// The functions of a class are not checked again once their checks have taken this long.
constexpr std::chrono::seconds LongestForClass{5};

// Without a trainer, the library does not know how large the program's minibatches are.
constexpr size_t GuessedMinibatchSize = 32;

// The objects that the program has made. The lock is never held while their code runs, since that may wait for a
// worker.
struct Objects
{
    struct Call
    {
        std::vector<CNTK::ValuePtr> operands;
        std::optional<size_t> checkedAtStep;
    };

    struct Source
    {
        CNTK::MinibatchSource* source;
        std::thread::id maker;
        std::optional<std::string> userFormat;
    };

    std::mutex mutex;
    std::map<std::pair<const CNTK::Function*, std::wstring>, Call> calls; // An address may be used again, a uid not.
    std::map<std::string, std::chrono::steady_clock::duration> timeByClass;
    std::vector<std::pair<CNTK::Learner*, std::thread::id>> uncheckedLearners;
    std::vector<Source> uncheckedSources;
    std::map<size_t, std::set<std::weak_ptr<CNTK::DistributedCommunicator>, std::owner_less<>>> communicatorsByRank;
};

// It is never destroyed, because a static learner may outlive any other static object.
Objects& TheObjects()
{
    static Objects& objects = *new Objects;
    return objects;
}

auto WithObjects(const auto& use)
{
    const std::scoped_lock lock(TheObjects().mutex);
    return use(TheObjects());
}

// The first operands may be too special to show a fault, such as zeros. So functions are also checked later, ever more
// rarely.
bool IsStepForFunctions()
{
    return CurrentRun() == Run::First && MayCheck() && std::has_single_bit(StepsSoFar() + 1);
}

// Returns whether the learner was still waiting for its check.
bool TakeLearner(const CNTK::Learner& learner)
{
    return WithObjects([&](Objects& objects) {
        return std::erase_if(objects.uncheckedLearners, [&](const auto& entry) { return entry.first == &learner; }) !=
               0;
    });
}

// Checks the learners that have one of these parameters. A gradient may be null.
void MeetLearners(const std::unordered_map<CNTK::Parameter, NDArrayViewPtr>& gradients)
{
    // Another thread's learner may be half made.
    for (const auto& [learner, thread] : WithObjects([](Objects& objects) { return objects.uncheckedLearners; }))
        if (thread == std::this_thread::get_id() &&
            std::ranges::any_of(learner->Parameters(), [&](const auto& own) { return gradients.contains(own); }))
            BeforeUpdate(*learner, gradients, GuessedMinibatchSize);
}

void AfterNewValue(const CNTK::Variable& stored)
{
    if (stored.IsParameter() && MayCheck())
        MeetLearners({{CNTK::Parameter(stored), nullptr}});
}

// Reads from a source, and then puts it back. The program may still look at the source's last minibatch, so one is read
// again, in case the check has stopped at the end of the data.
template <typename Result>
Result Borrowing(CNTK::MinibatchSource& source, size_t minibatchSize, const std::function<Result()>& read)
{
    const Dictionary state = source.GetCheckpointState();
    Result result = read();
    Guarded([&] {
        source.RestoreFromCheckpoint(state);
        source.GetNextMinibatch(0, minibatchSize, 1, 0, DeviceDescriptor::UseDefaultDevice());
        source.RestoreFromCheckpoint(state);
        return Finding();
    });
    return result;
}

// Takes the next source of this thread's off the list. Another thread's source may be half made.
std::optional<Objects::Source> TakeSource()
{
    return WithObjects([](Objects& objects) -> std::optional<Objects::Source> {
        const auto next =
            std::ranges::find(objects.uncheckedSources, std::this_thread::get_id(), &Objects::Source::maker);
        if (next == objects.uncheckedSources.end())
            return std::nullopt;
        Objects::Source taken = std::move(*next);
        objects.uncheckedSources.erase(next);
        return taken;
    });
}

std::string NameOfShare(const std::string& subject, size_t rank)
{
    return fmt::format("share {} of {}", rank, subject);
}

std::optional<Finding> CompareRecordedShares(const std::string& subject, const Dictionary& record)
{
    std::vector<Dictionary> shares;
    while (std::optional<Dictionary> share = LoadRecord(NameOfShare(subject, shares.size())))
        shares.push_back(std::move(*share));
    if (shares.empty() || shares.front()[L"workers"].Value<size_t>() != shares.size())
        return Found(Verdict::Unchecked, "not all of the workers have used the source");
    return shares.size() == 1 ? Found(Verdict::Unchecked, "that takes at least two workers")
                              : CompareShares(record, shares);
}

void CheckSource(CNTK::MinibatchSource& source, const std::string& subject, size_t minibatchSize)
{
    const std::string name = "source " + subject;
    if (CurrentRun() == Run::First)
        return RunCheck(SharesTopic, subject, [&] {
            SaveRecord(name, Borrowing<Dictionary>(source, minibatchSize,
                                                   [&] { return RecordSource(source, minibatchSize); }));
            WriteNote(Note::Kind::Waiting, SharesTopic, subject);
            WriteNote(Note::Kind::Waiting, RestoreTopic, subject);
            return std::nullopt;
        });
    const std::optional<Dictionary> record = LoadRecord(name);
    if (!record)
        return;
    if (CurrentRun() == Run::Workers)
        return RunCheck(SharesTopic, subject, [&] {
            auto share = Borrowing<Dictionary>(
                source, minibatchSize, [&] { return RecordShare(source, *record, LaunchedWorkers(), OwnRank()); });
            share[L"workers"] = LaunchedWorkers();
            SaveRecord(NameOfShare(subject, OwnRank()), share);
            return std::nullopt;
        });
    RunCheck(SharesTopic, subject, [&] { return CompareRecordedShares(subject, *record); });
    RunCheck(RestoreTopic, subject,
             [&] { return Borrowing<Finding>(source, minibatchSize, [&] { return ResumeSource(source, *record); }); });
}
} // namespace

void BeforeForward(const CNTK::Function& function, const std::vector<CNTK::ValuePtr>& operands)
{
    if (!IsStepForFunctions())
        return;
    std::vector<CNTK::ValuePtr> copies(operands.size());
    std::ranges::transform(operands, copies.begin(), [](const CNTK::ValuePtr& value) { return value->DeepClone(); });
    WithObjects([&](Objects& objects) { objects.calls[{&function, function.Uid()}].operands = std::move(copies); });
}

void AfterBackward(CNTK::Function& function, const CNTK::DeviceDescriptor& device)
{
    if (!IsStepForFunctions())
        return;
    const std::string name = UserClassOf(typeid(function)).value_or("");
    const size_t step = StepsSoFar();
    const std::vector<CNTK::ValuePtr> operands = WithObjects([&](Objects& objects) {
        Objects::Call& call = objects.calls[{&function, function.Uid()}];
        std::vector<CNTK::ValuePtr> taken = std::exchange(call.operands, {});
        if (std::exchange(call.checkedAtStep, step) == step || objects.timeByClass[name] > LongestForClass)
            taken.clear();
        return taken;
    });
    if (operands.empty())
        return;
    const auto start = std::chrono::steady_clock::now();
    RunCheck(FunctionTopic, name, [&] { return CheckGradient(function, operands, {.seed = step}, device); });
    WithObjects([&](Objects& objects) { objects.timeByClass[name] += std::chrono::steady_clock::now() - start; });
}

void BeforeUpdate(CNTK::Learner& learner, const std::unordered_map<CNTK::Parameter, CNTK::NDArrayViewPtr>& gradients,
                  size_t samples)
{
    const std::optional<std::string> name = UserClassOf(typeid(learner));
    if (CurrentRun() == Run::Workers || !MayCheck() || !name || samples == 0 || !TakeLearner(learner))
        return;
    const std::string subject = NextSubject(*name);
    const std::string recordName = fmt::format("learner {} of rank {}", subject, OwnRank());
    RunCheck(LearnerTopic, subject, [&]() -> std::optional<Finding> {
        if (CurrentRun() == Run::First)
            SaveRecord(recordName, RecordLearner(learner, gradients, samples));
        else if (const std::optional<Dictionary> record = LoadRecord(recordName))
            return ResumeLearner(learner, *record);
        return std::nullopt;
    });
}

void AddLearner(CNTK::Learner& learner)
{
    if (MakesNoSteps())
        ValueWatcher = AfterNewValue;
    WithObjects(
        [&](Objects& objects) { objects.uncheckedLearners.emplace_back(&learner, std::this_thread::get_id()); });
}

void RemoveLearner(const CNTK::Learner& learner)
{
    TakeLearner(learner);
}

void AfterGradients(const std::unordered_map<CNTK::Variable, CNTK::ValuePtr>& gradients)
{
    std::unordered_map<CNTK::Parameter, NDArrayViewPtr> ofParameters;
    for (const auto& [variable, gradient] : gradients)
        if (variable.IsParameter() && gradient)
            ofParameters[CNTK::Parameter(variable)] = gradient->Data();
    if (ofParameters.empty() || !MayCheck())
        return;
    MeetLearners(ofParameters);
    AfterStep(GuessedMinibatchSize);
}

void AddSource(CNTK::MinibatchSource& source)
{
    if (!MayCheck() || (CurrentRun() != Run::Workers && OwnRank() != 0))
        return;
    WithObjects([&](Objects& objects) {
        objects.uncheckedSources.push_back({&source, std::this_thread::get_id(), std::nullopt});
    });
}

void SetUserFormat(const CNTK::MinibatchSource& source, const std::string& name)
{
    WithObjects([&](Objects& objects) {
        for (Objects::Source& entry : objects.uncheckedSources)
            if (entry.source == &source)
                entry.userFormat = name;
    });
}

void RemoveSource(const CNTK::MinibatchSource& source)
{
    WithObjects([&](Objects& objects) {
        std::erase_if(objects.uncheckedSources, [&](const Objects::Source& entry) { return entry.source == &source; });
    });
}

void BeforeStep(const CNTK::DistributedLearner& learner)
{
    if (CurrentRun() == Run::Resume || !MayCheck())
        return;
    const CNTK::DistributedCommunicatorPtr communicator = learner.GetCommunicator();
    if (!communicator || !WithObjects([&](Objects& objects) {
            return objects.communicatorsByRank[OwnRank()].insert(communicator).second;
        }))
        return;
    const CNTK::DistributedCommunicator& object = *communicator;
    const std::string subject = UserClassOf(typeid(object)).value_or("of the library");
    if (CurrentRun() == Run::First) // This tells the tool how far the run with several workers must go.
        return WriteNote(Note::Kind::Waiting, CommunicatorTopic, subject);
    RunCheck(CommunicatorTopic, subject, [&] { return CNTK::VetCommunicator(communicator); });
}

void AfterStep(size_t samples)
{
    if (!MayCheck())
        return;
    while (const std::optional<Objects::Source> next = TakeSource())
    {
        CNTK::MinibatchSource& source = *next->source;
        if (const std::optional<std::string> name = next->userFormat ? next->userFormat : UserClassOf(typeid(source)))
            CheckSource(source, NextSubject(*name), samples != 0 ? samples : GuessedMinibatchSize);
    }
    CountStep();
}
} // namespace lockstep::vetting
