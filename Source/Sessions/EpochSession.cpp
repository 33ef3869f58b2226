// The order of an epoch's work. EpochTrainer does the training, EpochFiles the saving, and TrainingLoop runs the steps.
#include "Lockstep/EpochSession.h"

#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/ObjectCollectives.h"
#include "Serialization/DictionaryFormat.h"
#include "Sessions/EpochFiles.h"
#include "Sessions/EpochTrainer.h"
#include "Sessions/TrainingLoop.h"

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <sstream>

using namespace lockstep;

namespace CNTK
{
namespace
{
constexpr const char* SavingEpoch = "saving an epoch's model";
constexpr const char* LoadingEpoch = "loading an epoch's model";

void PrintOnRankZero(const std::string& line)
{
    if (WorkerRank() != 0)
        return;
    std::puts(line.c_str());
    std::fflush(stdout);
}
} // namespace

EpochSession::EpochSession(EpochSessionOptions options, const DeviceDescriptor& device)
    : m_options(std::move(options)), m_device(device),
      m_group(std::make_unique<ProcessGroup>(ProcessGroupOf(InitializeDistributed())))
{
    const auto require = [](bool holds, const char* what) {
        if (!holds)
            ThrowInvalidArgument("an EpochSession needs {}", what);
    };
    require(!m_options.modelPath.empty(), "a modelPath");
    require(m_options.createLearner != nullptr, "a function in createLearner");
    require(!m_options.minibatchSizes.empty(), "a value in minibatchSizes");
    require(!m_options.parallel.gradientBits.empty(), "a value in gradientBits");
    require(m_options.learningRates.IsSweepBased(), "learningRates whose epochSize is EachEpoch");
}

EpochSession::~EpochSession() = default;

void EpochSession::Train()
{
    TrainingLoop loop;
    const auto reportMinibatch = [this](size_t /*index*/) {
        OnMinibatchEnd(m_trainer->MinibatchesInEpoch());
        return true;
    };
    m_epochsDone = m_epochsTrained = m_minibatchesTrained = 0;
    m_isInEpoch = false;
    loop.actions = {{1, [this] { return m_minibatchesTrained; }, reportMinibatch},
                    {1, [this] { return m_epochsTrained; }, [this](size_t /*index*/) { return FinishEpoch(); }}};

    const auto findLatest = [this] {
        const std::optional<size_t> latest = EpochFiles(m_options).Latest();
        return latest ? std::to_string(*latest) : "";
    };
    const bool isResumed = m_options.resume && loop.Resume(*m_group, findLatest, [this](const std::string& number) {
        m_epochsDone = std::stoul(number);
    });
    if (isResumed && m_epochsDone == m_options.maxEpochs)
        return OnAlreadyTrained();

    m_reader = OpenTrainingReader();
    m_validationReader = OpenValidationReader();
    if (isResumed)
        Reload(true);
    else
        Start();
    OnTrainingStart(isResumed);
    loop.Run([&] { return TrainOneMinibatch(loop.isStopping); });
}

void EpochSession::Start()
{
    TrainableModel model = CreateModel();
    ComputeDataStatistics(model.statistics, *m_reader, m_options.minibatchSizes[0],
                          m_options.statisticsUseAllData ? 0 : m_options.epochSize);
    UseModel(std::move(model));
    RunOnRankZero(*m_group, SavingEpoch, [this] {
        std::filesystem::remove(EpochFiles(m_options).Checkpoint(0));
        Model().model->Save(ModelPath(0));
    });
}

// The step of the loop. A step that finds the end of an epoch trains nothing, and makes the epoch's action due.
bool EpochSession::TrainOneMinibatch(bool isStopping)
{
    if (!m_isInEpoch)
    {
        EpochPlan plan{m_options.learningRates[m_epochsDone], ValueForEpoch(m_options.minibatchSizes, m_epochsDone)};
        if (isStopping || m_epochsDone == m_options.maxEpochs || !OnEpochStart(plan))
            return false;
        BeginEpoch(plan);
    }
    m_isInEpoch = m_trainer->TrainMinibatch(*m_reader);
    ++(m_isInEpoch ? m_minibatchesTrained : m_epochsTrained);
    return true;
}

void EpochSession::BeginEpoch(const EpochPlan& plan)
{
    if (CurrentTrainer().Mode() != ParallelMode::Of(m_options.parallel, m_epochsDone))
        ReplaceModel(Model());
    m_trainer->BeginEpoch(*m_reader, m_epochsDone, plan);
}

bool EpochSession::FinishEpoch()
{
    const CriterionTotals totals = m_trainer->EndEpoch();
    const size_t epoch = m_epochsDone++;
    OnEpochTrained(totals);
    if (m_validationReader)
        OnEpochValidated(
            m_trainer->Accumulator().Evaluate(*m_validationReader, ValueForEpoch(m_options.minibatchSizes, epoch)));
    if (!OnEpochEnd(totals))
        return false;

    RunOnRankZero(*m_group, SavingEpoch, [&] {
        Dictionary state = m_trainer->SaveState();
        OnSaveCheckpoint(state);
        if (m_epochsDone > epoch)
            EpochFiles(m_options).Save(m_epochsDone, Model().model, std::move(state));
        else
            EpochFiles(m_options).SaveAfterRollback(m_epochsDone, std::move(state));
    });
    return true;
}

void EpochSession::UseModel(TrainableModel model)
{
    if (!model.model || model.criteria.empty())
        ThrowInvalidArgument("a TrainableModel needs a model and a criterion");
    m_trainer.reset(); // Frees its memory before the next trainer takes as much.
    m_trainer = std::make_unique<EpochTrainer>(std::move(model), m_options,
                                               ParallelMode::Of(m_options.parallel, m_epochsDone), *m_group);
}

// Continues from the files of the epochs that are done, and returns whether the model had a checkpoint.
bool EpochSession::Reload(bool restoresCallbacks)
{
    UseModel(LoadModel());
    const EpochFiles files(m_options);
    try
    {
        Dictionary state;
        RunOnRankZero(*m_group, LoadingEpoch, [&] { state = files.LoadCheckpoint(m_epochsDone); });
        Broadcast(*m_group, state, 0, LoadingEpoch);
        if (state.Size() == 0)
            return false;
        m_trainer->RestoreState(state);
        if (restoresCallbacks)
            OnRestoreCheckpoint(state);
        return true;
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("the checkpoint '{}' cannot be restored: {}. Remove it to go on from the model alone",
                          files.Checkpoint(m_epochsDone), error.what());
    }
}

// What a subclass may call.

EpochTrainer& EpochSession::CurrentTrainer() const
{
    if (!m_trainer)
        ThrowLogicError("the EpochSession has no model, because it has not started to train");
    return *m_trainer;
}

std::wstring EpochSession::ModelPath(size_t epochsDone) const
{
    return ToWide(EpochFiles(m_options).Model(epochsDone));
}

const TrainableModel& EpochSession::Model() const
{
    return CurrentTrainer().Model();
}

std::vector<Parameter> EpochSession::TrainedParameters() const
{
    return CurrentTrainer().Parameters();
}

CriterionTotals EpochSession::TotalsSoFar()
{
    return CurrentTrainer().Accumulator().Totals(CurrentTrainer().Mode().method == ParallelMethod::DataParallel);
}

FunctionPtr EpochSession::ReadSavedModel() const
{
    const std::wstring path = ModelPath(m_epochsDone);
    FunctionPtr model;
    std::string bytes;
    RunOnRankZero(*m_group, LoadingEpoch, [&] {
        model = Function::Load(path, m_device);
        if (m_group->HasPeers())
            ReadFile(path, [&](std::istream& file) { bytes = (std::ostringstream() << file.rdbuf()).str(); });
    });
    Broadcast(*m_group, bytes, 0, LoadingEpoch);
    return model ? model : Function::Load(bytes.data(), bytes.size(), m_device);
}

void EpochSession::ReplaceModel(TrainableModel model)
{
    const Dictionary state = CurrentTrainer().SaveState();
    UseModel(std::move(model));
    m_trainer->RestoreState(state);
}

CriterionTotals EpochSession::TryPlan(const EpochPlan& plan, size_t samples)
{
    BeginEpoch(plan);
    const size_t start = m_reader->Position();
    TrainingLoop().Run([&] { return m_reader->Position() - start <= samples && m_trainer->TrainMinibatch(*m_reader); });
    CriterionTotals totals = m_trainer->EndEpoch();
    Reload(false);
    return totals;
}

bool EpochSession::RollBack()
{
    const size_t interval = m_options.rollbackInterval;
    if (interval == 0 || m_epochsDone == 0 || m_epochsDone % interval != 0)
        ThrowLogicError("cannot roll back after {} epochs with a rollbackInterval of {}", m_epochsDone, interval);
    m_epochsDone -= interval;
    return Reload(true);
}

void EpochSession::SaveFinalModel()
{
    RunOnRankZero(*m_group, SavingEpoch, [this] { Model().model->Save(m_options.modelPath); });
}

// The default callbacks.

void EpochSession::OnAlreadyTrained()
{
    PrintOnRankZero("The final model exists, so no further training is necessary.");
}

std::unique_ptr<EpochReader> EpochSession::OpenTrainingReader()
{
    return std::make_unique<EpochReader>(m_options.reader, m_device);
}

std::unique_ptr<EpochReader> EpochSession::OpenValidationReader()
{
    const MinibatchSourceConfig& config = m_options.validationReader;
    return config.deserializers.empty() ? nullptr : std::make_unique<EpochReader>(config, m_device);
}

TrainableModel EpochSession::CreateModel()
{
    if (!m_options.createModel)
        ThrowInvalidArgument("an EpochSession needs a function in createModel");
    return m_options.createModel();
}

TrainableModel EpochSession::LoadModel()
{
    TrainableModel built = CreateModel();
    try
    {
        built.model->RestoreFromCheckpoint(ReadSavedModel()->Serialize());
        return built;
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("cannot resume from '{}': {}. If the models there belong to another network or to an "
                          "unfinished job of cntk, move them or change modelPath",
                          ToUtf8(ModelPath(m_epochsDone)), error.what());
    }
}

void EpochSession::OnEpochTrained(const CriterionTotals& totals)
{
    PrintOnRankZero(
        fmt::format("Finished Epoch[{:2} of {}]: [Training] {}", m_epochsDone, m_options.maxEpochs, totals.Text()));
}

void EpochSession::OnEpochValidated(const CriterionTotals& totals)
{
    PrintOnRankZero(
        fmt::format("Finished Epoch[{:2} of {}]: [Validate] {}", m_epochsDone, m_options.maxEpochs, totals.Text()));
}

bool EpochSession::OnEpochEnd(const CriterionTotals& trainingTotals)
{
    if (std::isnan(trainingTotals.criteria.front().sum))
        ThrowRuntimeError("The training criterion is not a number (NAN): check the data, and the learning rate");
    return true;
}
} // namespace CNTK
