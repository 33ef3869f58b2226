#include "Lockstep/TrainingSession.h"

#include "Base/Files.h"
#include "Base/Worker.h"
#include "Checkpoints/Checkpoint.h"
#include "Checkpoints/CheckpointFiles.h"
#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ObjectCollectives.h"
#include "Progress/ProgressPrinter.h"
#include "Serialization/Entries.h"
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

// A validation comes after the checkpoint of its step, and its callback may change the rate or stop the run. So that
// checkpoint has this mark, and is saved again without it afterwards.
constexpr Extension DueValidation{L"lockstep_due_validation", 1};

// Block momentum counts all ranks' samples only when it merges, as for a checkpoint. That can make the next one due.
constexpr Extension DueCheckpoint{L"lockstep_due_checkpoint", 1};

// This worker's share or, without a learner, the whole minibatch. Empty if the size is 0 or the source has ended.
MinibatchMap Read(MinibatchSource& source, const Streams& streams, size_t size, const DistributedLearnerPtr& sharedBy,
                  const DeviceDescriptor& device)
{
    if (size == 0)
        return {};
    const DistributedCommunicatorPtr job = sharedBy ? sharedBy->GetCommunicator() : nullptr;
    const auto& read =
        source.GetNextMinibatch(0, size, job ? job->Workers().size() : 1, job ? PlaceIn(*job) : 0, device);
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

struct TrainingSession::PeriodicAction
{
    size_t frequency;
    DataUnit unit;

    /// Returns whether to go on.
    std::function<bool(size_t index, const DeviceDescriptor& device)> run;
    size_t index = 0;
    size_t lastCount = 0;

    bool IsDue(const CNTK::Trainer& trainer) const { return trainer.TotalNumberOfUnitsSeen(unit) / frequency != index; }
};

struct TrainingSession::Score
{
    double sum = 0;
    size_t samples = 0;
    size_t minibatches = 0;
};

TrainingSession::TrainingSession(const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
                                 const MinibatchSizeSchedule& minibatchSizeSchedule, const Streams& inputVarToStream,
                                 size_t maxNumTrainingSamples, size_t progressFrequency, DataUnit progressFrequencyUnit,
                                 const CheckpointConfig& checkpointing, const CrossValidationConfig& crossValidation,
                                 const TestConfig& test)
    : m_trainer(trainer), m_source(trainingSource), m_sizes(minibatchSizeSchedule), m_streams(inputVarToStream),
      m_maxSamples(maxNumTrainingSamples), m_checkpoints(checkpointing), m_validation(crossValidation), m_test(test)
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

    const auto checkpoint = [this](size_t index, const DeviceDescriptor& /*device*/) {
        OnCheckpointStart(index);
        Save(m_checkpoints.m_fileName + (m_checkpoints.m_preserveAll ? std::to_wstring(index) : L""));
        OnCheckpointEnd(index);
        return true;
    };
    const auto summarize = [this](size_t /*index*/, const DeviceDescriptor& /*device*/) {
        m_trainer->SummarizeTrainingProgress();
        return true;
    };
    m_actions = {{m_checkpoints.m_frequency, m_checkpoints.m_frequencyUnit, checkpoint},
                 {progressFrequency, progressFrequencyUnit, summarize},
                 {m_validation.m_frequency, m_validation.m_frequencyUnit,
                  std::bind_front(&TrainingSession::CrossValidate, this)}};
    std::erase_if(m_actions, [](const PeriodicAction& action) { return action.frequency == 0; });
}

TrainingSession::~TrainingSession() = default;

// Now, and not after hours of training.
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
    MergeCoordinator::Await(m_trainer->m_step->GetReplica().CheckpointGroup(), "a session's Train");
    const bool resumes = m_checkpoints.m_restore && !m_checkpoints.m_fileName.empty();
    m_dueValidation = m_dueCheckpoint = NoneDue;
    if (resumes)
        ResumeIfPossible();
    const size_t samplesAtStart = resumes ? m_trainer->TotalNumberOfSamplesSeen() : 0;
    if (m_maxSamples < Unlimited)
        ForEachPrinter(m_trainer->ProgressWriters(),
                       [&](ProgressPrinter& printer) { printer.ExpectTotal(m_maxSamples); });

    // A rank that is stopping offers empty minibatches, until no rank has data.
    bool isStopping = m_dueValidation != NoneDue && !RunDueActions(computeDevice);
    if (m_dueCheckpoint != NoneDue && m_checkpoints.m_frequency != 0)
        m_actions.front().index = m_dueCheckpoint;
    m_trainer->m_step->GetReplica().IsInSession() = true;
    for (bool isTraining = true; isTraining;)
    {
        isTraining = TrainOneMinibatch(isStopping, computeDevice);
        isStopping = !OnMinibatchEnd() || isStopping;
        isStopping = !RunDueActions(computeDevice) || isStopping;
    }
    m_trainer->m_step->GetReplica().IsInSession() = false;

    const bool hasTrained = m_trainer->TotalNumberOfSamplesSeen() != samplesAtStart;
    for (PeriodicAction& action : m_actions)
    {
        const size_t count = m_trainer->TotalNumberOfUnitsSeen(action.unit);
        if (hasTrained && count % action.frequency != 0 && count != action.lastCount)
            action.run(action.index, computeDevice);
    }
    if (m_checkpoints.m_frequency != 0 && m_checkpoints.m_preserveAll)
        Save(m_checkpoints.m_fileName);
    if (m_test.m_source)
        Test(m_test, SIZE_MAX, computeDevice);
}

bool TrainingSession::RunDueActions(const DeviceDescriptor& device)
{
    // Ranks that step apart learn here that another has found something due, and then agree on the counts.
    if (std::ranges::any_of(m_actions, [&](const PeriodicAction& action) { return action.IsDue(*m_trainer); }))
        m_trainer->m_step->GetReplica().AwaitPeers("a session's checkpoint, summary or validation");
    m_savedBeforeValidation.clear();
    bool goesOn = true;
    for (PeriodicAction& action : m_actions)
    {
        if (!action.IsDue(*m_trainer))
            continue;
        action.lastCount = m_trainer->TotalNumberOfUnitsSeen(action.unit);
        goesOn = action.run(std::exchange(action.index, action.lastCount / action.frequency), device) && goesOn;
    }
    if (!m_savedBeforeValidation.empty())
        Save(m_savedBeforeValidation);
    return goesOn;
}

bool TrainingSession::TrainOneMinibatch(bool isStopping, const DeviceDescriptor& device)
{
    const size_t seen = m_trainer->TotalNumberOfSamplesSeen();
    const DistributedLearnerPtr sharedBy =
        m_distributed && seen >= m_distributed->ParallelizationAfter() ? m_distributed : nullptr;
    const size_t size = GetMinibatchSize() * (sharedBy ? sharedBy->MinibatchSizeScaleFactor() : 1);
    const MinibatchMap minibatch =
        Read(*m_source, m_streams, std::min(size, isStopping ? 0 : Left(m_maxSamples, seen)), sharedBy, device);
    OnMinibatchStart();
    return m_trainer->TrainMinibatch(minibatch, device);
}

TrainingSession::Score TrainingSession::Test(const TestConfig& test, size_t maxSamples, const DeviceDescriptor& device)
{
    Score score;
    for (ValueMap none;; ++score.minibatches)
    {
        const size_t size = std::min(test.m_sizes[score.samples], Left(maxSamples, score.samples));
        const auto [sum, samples] = m_trainer->m_evaluation->Test(
            Read(*test.m_source, test.m_streams, size, m_distributed, device), none, device, m_distributed != nullptr);
        if (samples == 0)
            break;
        score.sum += sum;
        score.samples += samples;
    }
    m_trainer->SummarizeTestProgress();
    return score;
}

bool TrainingSession::CrossValidate(size_t index, const DeviceDescriptor& device)
{
    OnCrossValidationStart(index);
    Score score;
    if (const MinibatchSourcePtr& source = m_validation.m_source)
    {
        const Dictionary start = source->GetCheckpointState();
        score = Test({source, m_validation.m_sizes, m_validation.m_streams}, m_validation.m_maxSamples, device);
        source->RestoreFromCheckpoint(start);
    }
    const double mean = score.samples == 0 ? 0 : score.sum / static_cast<double>(score.samples);
    return OnCrossValidationEnd(index, mean, score.samples, score.minibatches);
}

void TrainingSession::Save(const std::wstring& fileName)
{
    m_trainer->m_step->GetReplica().CatchUp();
    Dictionary external;
    external.Add(SourceKey, m_source->GetCheckpointState());
    if (m_validation.m_frequency != 0 && m_actions.back().IsDue(*m_trainer))
    {
        DueValidation.AddTo(external).Add(L"index", m_actions.back().index);
        m_savedBeforeValidation = fileName;
    }
    if (m_actions.front().IsDue(*m_trainer))
        DueCheckpoint.AddTo(external).Add(L"index", m_actions.front().index);
    m_trainer->SaveCheckpoint(fileName, external);
}

void TrainingSession::RestoreFromCheckpoint(const std::wstring& checkpointFileName)
{
    std::optional<Dictionary> sourceBefore;
    size_t dueValidation = NoneDue;
    size_t dueCheckpoint = NoneDue;
    try
    {
        RestoreCheckpoint(*m_trainer, m_trainer->m_step->GetReplica(), checkpointFileName,
                          [&](const Dictionary& external) {
                              if (const Dictionary* due = DueValidation.FindIn(external))
                                  dueValidation = Entry<size_t>(*due, L"index");
                              if (const Dictionary* due = DueCheckpoint.FindIn(external))
                                  dueCheckpoint = Entry<size_t>(*due, L"index");
                              Dictionary before = m_source->GetCheckpointState();
                              m_source->RestoreFromCheckpoint(Entry<Dictionary>(external, SourceKey));
                              sourceBefore = std::move(before);
                          });
    }
    catch (...)
    {
        if (sourceBefore)
            m_source->RestoreFromCheckpoint(*sourceBefore);
        throw;
    }
    m_dueValidation = dueValidation;
    m_dueCheckpoint = dueCheckpoint;
}

void TrainingSession::ResumeIfPossible()
{
    constexpr const char* activity = "looking for a checkpoint";
    const ProcessGroup group = m_trainer->m_step->GetReplica().CheckpointGroup();
    std::string latest;
    SucceedTogether(group, activity, [&] {
        if (group.Rank() == 0)
            latest = LatestCheckpoint(PathOf(m_checkpoints.m_fileName), m_checkpoints.m_preserveAll);
    });
    Broadcast(group, latest, 0, activity);
    if (latest.empty())
        return;

    RestoreFromCheckpoint(ToWide(latest));
    if (group.Rank() == 0)
        Log(TraceLevel::Warning,
            fmt::format("resuming from {} after {} samples", latest, m_trainer->TotalNumberOfSamplesSeen()));
    for (PeriodicAction& action : m_actions)
    {
        action.index = m_trainer->TotalNumberOfUnitsSeen(action.unit) / action.frequency;
        action.lastCount = action.index * action.frequency;
    }
    if (m_validation.m_frequency != 0 && m_dueValidation != NoneDue)
        m_actions.back().index = m_dueValidation;
}
} // namespace CNTK
