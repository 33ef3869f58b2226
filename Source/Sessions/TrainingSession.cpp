#include "Lockstep/TrainingSession.h"

#include "Base/Files.h"
#include "Base/StopSignals.h"
#include "Base/Worker.h"
#include "Checkpoints/Checkpoint.h"
#include "Checkpoints/FiniteWeights.h"
#include "Collectives/Job.h"
#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ObjectCollectives.h"
#include "Progress/ProgressPrinter.h"
#include "Serialization/Entries.h"
#include "Sessions/SessionFiles.h"
#include "Sessions/TrainingLoop.h"
#include "Training/Evaluation.h"
#include "Training/TrainingStep.h"

using namespace lockstep;

namespace CNTK
{
namespace
{
using Streams = std::unordered_map<Variable, StreamInformation>;

constexpr const wchar_t* SourceKey = L"TrainingMinibatchSource";
constexpr size_t Unlimited = SIZE_MAX / 2;
constexpr size_t NoneDue = SIZE_MAX;

// The places of a session's actions in its loop.
constexpr size_t CheckpointAction = 0;
constexpr size_t SummaryAction = 1;
constexpr size_t ValidationAction = 2;

// A validation runs after the checkpoint of the same step, and its callback may change the rate or stop the run. That
// checkpoint therefore records that a validation is due, and is saved again without this entry afterwards.
constexpr Extension DueValidation{L"lockstep_due_validation", 1};

// Block momentum adds up the ranks' samples only when it merges, which it does for a checkpoint. The new total can make
// the next checkpoint due at once.
constexpr Extension DueCheckpoint{L"lockstep_due_checkpoint", 1};

// Reads this rank's share, or the whole minibatch if `sharedBy` is null. The result is empty if `size` is 0 or the
// source has ended.
MinibatchMap Read(MinibatchSource& source, const Streams& streams, size_t size, const DistributedLearnerPtr& sharedBy,
                  const DeviceDescriptor& device)
{
    if (size == 0)
        return {};
    const DistributedCommunicatorPtr job = sharedBy ? sharedBy->GetCommunicator() : nullptr;
    const auto& read =
        source.GetNextMinibatch(0, size, job ? job->Workers().size() : 1, job ? RankIn(*job) : 0, device);
    MinibatchMap minibatch;
    if (read.empty())
        return minibatch;
    const bool sweepEnd = std::ranges::any_of(read, [](const auto& entry) { return entry.second.sweepEnd; });
    for (const auto& [variable, stream] : streams)
    {
        if (!read.contains(stream))
            ThrowRuntimeError("the minibatch has no stream {} for {}", Describe(stream), Describe(variable));
        (minibatch[variable] = read.at(stream)).sweepEnd = sweepEnd;
    }
    return minibatch;
}

void CheckSource(std::string_view role, MinibatchSource& source, const Streams& streams, size_t limit)
{
    if (limit >= Unlimited && source.IsInfinite())
        ThrowInvalidArgument("the {} source never ends: give it a number of sweeps or samples, or the session a limit",
                             role);
    for (const auto& [variable, stream] : streams)
        if (!source.StreamInfos().contains(stream))
            ThrowInvalidArgument("the {} source has no stream {} for {}", role, Describe(stream), Describe(variable));
}

size_t Left(size_t limit, size_t used)
{
    return limit - std::min(limit, used);
}
} // namespace

struct TrainingSession::Score
{
    double sum = 0;
    size_t samples = 0;
    size_t minibatches = 0;
};

struct TrainingSession::Progress
{
    // A checkpoint holds these three.
    size_t summaries = 0;
    size_t validations = 0;
    bool wasPreempted = false;

    bool isFinishing = false;
    size_t savedSamples = 0;
    size_t stepsSinceNonFinite = 0;
    std::wstring savedAs;
    std::optional<std::wstring> savedBeforeValidation; // The number of that checkpoint.
    std::unique_ptr<DivergenceCheck> divergence;
};

TrainingSession::TrainingSession(const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
                                 const MinibatchSizeSchedule& minibatchSizeSchedule, const Streams& inputVarToStream,
                                 size_t maxNumTrainingSamples, size_t progressFrequency, DataUnit progressFrequencyUnit,
                                 const CheckpointConfig& checkpointing, const CrossValidationConfig& crossValidation,
                                 const TestConfig& test)
    : m_trainer(trainer), m_source(trainingSource), m_sizes(minibatchSizeSchedule), m_streams(inputVarToStream),
      m_maxSamples(maxNumTrainingSamples), m_checkpoints(checkpointing), m_validation(crossValidation), m_test(test),
      m_loop(std::make_unique<TrainingLoop>()), m_progress(std::make_unique<Progress>())
{
    if (!trainer || !trainingSource)
        ThrowInvalidArgument("a training session needs a trainer and a source, but one is null");
    if (maxNumTrainingSamples == 0)
        ThrowInvalidArgument("maxNumTrainingSamples is 0: for no limit, pass the largest size_t");
    if (inputVarToStream.empty())
        ThrowInvalidArgument("a training session needs the stream of each input, but inputVarToStream is empty");
    if (DistributedLearner* distributed = trainer->m_step->GetReplica().Distributed())
        m_distributed = {trainer, distributed};
    for (Streams* streams : {&m_validation.m_streams, &m_test.m_streams})
        if (streams->empty())
            *streams = m_streams;

    const auto checkpoint = [this](size_t index) {
        OnCheckpointStart(index);
        Save(m_checkpoints.m_preserveAll ? std::to_wstring(index) : L"");
        OnCheckpointEnd(index);
        return true;
    };
    const auto summarize = [this](size_t /*index*/) {
        m_trainer->SummarizeTrainingProgress();
        ++m_progress->summaries;
        return true;
    };
    const auto countOf = [this](DataUnit unit) {
        return [this, unit] { return m_trainer->TotalNumberOfUnitsSeen(unit); };
    };
    m_loop->actions = {{m_checkpoints.m_frequency, countOf(m_checkpoints.m_frequencyUnit), checkpoint},
                       {progressFrequency, countOf(progressFrequencyUnit), summarize},
                       {m_validation.m_frequency, countOf(m_validation.m_frequencyUnit),
                        std::bind_front(&TrainingSession::CrossValidate, this)}};
    m_loop->beforeActions = [this] {
        // Under block momentum, the other ranks learn here that an action is due, and all agree on the counts.
        m_trainer->m_step->GetReplica().AwaitPeers("a session's checkpoint, summary or validation");
        m_progress->savedBeforeValidation.reset();
    };
    m_loop->afterActions = [this] {
        if (const std::optional<std::wstring> number = m_progress->savedBeforeValidation)
            Save(*number);
    };
    m_loop->isPreempted = [this] {
        return m_checkpoints.m_frequency != 0 && m_trainer->m_step->GetReplica().IsStopAgreed();
    };
    m_loop->saveAndExit = [this] { SaveAndExit(); };
}

TrainingSession::~TrainingSession() = default;

// Finds mistakes in the validation and test sources at the start, rather than after hours of training.
void TrainingSession::CheckSources() const
{
    CheckSource("training", *m_source, m_streams, m_maxSamples);
    const bool validates = m_validation.m_source && m_validation.m_frequency != 0;
    if (validates)
        CheckSource("cross-validation", *m_validation.m_source, m_validation.m_streams, m_validation.m_maxSamples);
    if (m_test.m_source)
        CheckSource("test", *m_test.m_source, m_test.m_streams, Unlimited);
    if ((validates || m_test.m_source) && !m_trainer->EvaluationFunction())
        ThrowInvalidArgument("a session that validates or tests needs a trainer with an evaluation function");
}

void TrainingSession::Train(const DeviceDescriptor& computeDevice)
{
    CheckSources();
    m_device = computeDevice;
    Replica& replica = m_trainer->m_step->GetReplica();
    const ProcessGroup group = replica.CheckpointGroup();
    MergeCoordinator::Await(group, "a session's Train");
    std::optional<StopSignals> signals;
    HeldLock reservation;
    if (m_checkpoints.m_frequency != 0)
    {
        signals.emplace();
        const bool takesTurns = HasAdoptedJob() && group.Size() < CurrentWorker().count;
        RunOnRankZero(group, "a session's Train",
                      [&] { reservation = ReserveName(OutputPathOf(m_checkpoints.m_fileName), takesTurns); });
    }
    const bool resumes = m_checkpoints.m_restore && !m_checkpoints.m_fileName.empty();
    m_dueValidation = m_dueCheckpoint = NoneDue;
    if (resumes)
        ResumeIfPossible();
    const size_t samplesAtStart = resumes ? m_trainer->TotalNumberOfSamplesSeen() : 0;
    m_progress->savedSamples = m_trainer->TotalNumberOfSamplesSeen();
    m_progress->isFinishing = false;
    m_progress->divergence = std::make_unique<DivergenceCheck>(replica);
    if (m_maxSamples < Unlimited)
        ForEachPrinter(m_trainer->ProgressWriters(),
                       [&](ProgressPrinter& printer) { printer.ExpectTotal(m_maxSamples); });

    m_loop->isStopping = false;
    if (m_dueValidation != NoneDue)
        m_loop->RunDueActions();
    if (m_dueCheckpoint != NoneDue)
        m_loop->actions[CheckpointAction].index = m_dueCheckpoint;
    const bool owesLastPeriods = std::exchange(m_progress->wasPreempted, false);
    replica.SetInSession(true);
    m_loop->Run([this] { return TrainOneMinibatch(); });
    replica.SetInSession(false);

    RequireFiniteWeights();
    if (owesLastPeriods || m_trainer->TotalNumberOfSamplesSeen() != samplesAtStart)
        FinishPeriods();
    if (m_checkpoints.m_frequency != 0 && m_checkpoints.m_preserveAll)
        Save(L"");
    signals.reset();
    reservation.reset();
    if (m_test.m_source)
        Test(m_test, SIZE_MAX);
}

void TrainingSession::FinishPeriods()
{
    // A count of sweeps does not show that training has ended within a sweep.
    const PeriodicAction& checkpoint = m_loop->actions[CheckpointAction];
    m_progress->isFinishing = true;
    if (checkpoint.frequency != 0 && !checkpoint.HasRemainder() &&
        m_trainer->TotalNumberOfSamplesSeen() != m_progress->savedSamples)
        checkpoint.run(checkpoint.index);
    m_loop->FinishPeriods();
    m_progress->isFinishing = false;
}

void TrainingSession::RequireFiniteWeights() const
{
    RequireNoFinding(m_progress->divergence->Finding());
}

// A validation that is due is left to the resumed run, because there may be little time.
void TrainingSession::SaveAndExit()
{
    PeriodicAction& checkpoint = m_loop->actions[CheckpointAction];
    m_progress->wasPreempted = true;
    if (checkpoint.IsDue())
        m_loop->RunIfDue(checkpoint);
    else
        checkpoint.run(checkpoint.index);
    m_loop->RunIfDue(m_loop->actions[SummaryAction]);
    ForEachPrinter(m_trainer->ProgressWriters(), [](ProgressPrinter& printer) { printer.CloseBar(); });
    ExitAfterSignal(m_trainer->m_step->GetReplica().CheckpointGroup(),
                    fmt::format("{} after {} samples", ToUtf8(m_progress->savedAs), m_progress->savedSamples));
}

// A rank that is stopping offers empty minibatches, until no rank has data.
bool TrainingSession::TrainOneMinibatch()
{
    const size_t seen = m_trainer->TotalNumberOfSamplesSeen();
    const DistributedLearnerPtr sharedBy =
        m_distributed && seen >= m_distributed->ParallelizationAfter() ? m_distributed : nullptr;
    const size_t size = GetMinibatchSize() * (sharedBy ? sharedBy->MinibatchSizeScaleFactor() : 1);
    const MinibatchMap minibatch = Read(
        *m_source, m_streams, std::min(size, m_loop->isStopping ? 0 : Left(m_maxSamples, seen)), sharedBy, m_device);
    OnMinibatchStart();
    const bool hasTrained = m_trainer->TrainMinibatch(minibatch, m_device);
    if (!OnMinibatchEnd())
        m_loop->isStopping = true;

    // Until a gradient has been non-finite, the weights are checked only before a save and at the end.
    constexpr size_t stepsBetweenChecks = 64;
    if (CurrentWorker().hasReportedNonFinite && m_progress->stepsSinceNonFinite++ % stepsBetweenChecks == 0)
        RequireFiniteWeights();
    if (m_checkpoints.m_frequency != 0)
        m_trainer->m_step->GetReplica().PollForStop();
    return hasTrained;
}

TrainingSession::Score TrainingSession::Test(const TestConfig& test, size_t maxSamples)
{
    Score score;
    for (ValueMap none;; ++score.minibatches)
    {
        const size_t size = std::min(test.m_sizes[score.samples], Left(maxSamples, score.samples));
        const auto [sum, samples] =
            m_trainer->m_evaluation->Test(Read(*test.m_source, test.m_streams, size, m_distributed, m_device), none,
                                          m_device, m_distributed != nullptr);
        if (samples == 0)
            break;
        score.sum += sum;
        score.samples += samples;
    }
    m_trainer->SummarizeTestProgress();
    return score;
}

bool TrainingSession::CrossValidate(size_t index)
{
    OnCrossValidationStart(index);
    Score score;
    if (const MinibatchSourcePtr& source = m_validation.m_source)
    {
        const Dictionary start = source->GetCheckpointState();
        score = Test({source, m_validation.m_sizes, m_validation.m_streams}, m_validation.m_maxSamples);
        source->RestoreFromCheckpoint(start);
        ++m_progress->validations;
    }
    const double mean = score.samples == 0 ? 0 : score.sum / static_cast<double>(score.samples);
    return OnCrossValidationEnd(index, mean, score.samples, score.minibatches);
}

// `number` is appended to the name, and may be empty.
void TrainingSession::Save(const std::wstring& number)
{
    Replica& replica = m_trainer->m_step->GetReplica();
    const ProcessGroup group = replica.CheckpointGroup();
    replica.CatchUp();
    RequireFiniteWeights();
    if (!number.empty())
        RunOnRankZero(group, "SaveCheckpoint",
                      [&] { RequireOwnNumberedName(OutputPathOf(m_checkpoints.m_fileName), ToUtf8(number)); });
    Dictionary external;
    external.Add(SourceKey, m_source->GetCheckpointState());
    if (const PeriodicAction& validation = m_loop->actions[ValidationAction]; validation.IsDue())
    {
        DueValidation.AddTo(external).Add(L"index", validation.index);
        m_progress->savedBeforeValidation = number;
    }
    if (const PeriodicAction& checkpoint = m_loop->actions[CheckpointAction]; checkpoint.IsDue())
        DueCheckpoint.AddTo(external).Add(L"index", checkpoint.index);

    // The counts include the reports that follow this checkpoint and that a resumed run will not repeat.
    const auto endsNow = [&](size_t action) {
        return m_progress->isFinishing && m_loop->actions[action].HasRemainder();
    };
    const size_t summaries =
        m_progress->summaries + (m_loop->actions[SummaryAction].IsDue() || endsNow(SummaryAction) ? 1 : 0);
    const size_t validations = m_progress->validations + (m_validation.m_source && endsNow(ValidationAction) ? 1 : 0);
    Dictionary extensions;
    SessionEntry.AddTo(extensions)
        .Add(SessionNumberKey, number, L"summaries", summaries, L"validations", validations, L"was_preempted",
             m_progress->wasPreempted);
    m_progress->savedAs = m_checkpoints.m_fileName + number;
    SaveCheckpoint(*m_trainer, replica, group, m_progress->savedAs, external, extensions);
    m_progress->savedSamples = m_trainer->TotalNumberOfSamplesSeen();
}

void TrainingSession::RestoreFromCheckpoint(const std::wstring& checkpointFileName)
{
    std::optional<Dictionary> sourceBefore;
    size_t dueValidation = NoneDue;
    size_t dueCheckpoint = NoneDue;
    std::optional<std::tuple<size_t, size_t, bool>> counts;
    const auto accept = [&](const ExternalStates& saved) {
        if (const Dictionary* due = DueValidation.FindIn(saved.own))
            dueValidation = Entry<size_t>(*due, L"index");
        if (const Dictionary* due = DueCheckpoint.FindIn(saved.own))
            dueCheckpoint = Entry<size_t>(*due, L"index");
        if (const Dictionary* session = SessionEntry.FindIn(saved.extensions))
            counts.emplace(Entry<size_t>(*session, L"summaries"), Entry<size_t>(*session, L"validations"),
                           Entry<bool>(*session, L"was_preempted"));
        Dictionary before = m_source->GetCheckpointState();
        m_source->RestoreFromCheckpoint(Entry<Dictionary>(saved.own, SourceKey));
        sourceBefore = std::move(before);
    };
    try
    {
        Replica& replica = m_trainer->m_step->GetReplica();
        RestoreCheckpoint(*m_trainer, replica, replica.CheckpointGroup(), checkpointFileName, accept);
    }
    catch (...)
    {
        if (sourceBefore)
            m_source->RestoreFromCheckpoint(*sourceBefore);
        throw;
    }
    m_dueValidation = dueValidation;
    m_dueCheckpoint = dueCheckpoint;

    // A checkpoint without counts is taken to have had a report in each period.
    const auto periodsOf = [&](size_t index) {
        const PeriodicAction& action = m_loop->actions[index];
        return action.frequency == 0 ? 0 : action.count() / action.frequency;
    };
    std::tie(m_progress->summaries, m_progress->validations, m_progress->wasPreempted) = counts.value_or(
        std::tuple(periodsOf(SummaryAction),
                   m_validation.m_source ? std::min(dueValidation, periodsOf(ValidationAction)) : 0, false));
    for (const ProgressWriterPtr& writer : m_trainer->ProgressWriters())
        writer->ResumeCounts(m_trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch), m_progress->summaries,
                             m_progress->validations);
}

void TrainingSession::ResumeIfPossible()
{
    const ProcessGroup group = m_trainer->m_step->GetReplica().CheckpointGroup();
    const auto find = [&] {
        return LatestCheckpoint(OutputPathOf(m_checkpoints.m_fileName), m_checkpoints.m_preserveAll).string();
    };
    m_loop->Resume(group, find, [&](const std::string& name) {
        RestoreFromCheckpoint(ToWide(name));
        if (group.Rank() == 0)
            lockstep::Log(TraceLevel::Warning, fmt::format("resuming from {} after {} samples", name,
                                                           m_trainer->TotalNumberOfSamplesSeen()));
    });
    if (m_dueValidation != NoneDue)
        m_loop->actions[ValidationAction].index = m_dueValidation;
}
} // namespace CNTK
