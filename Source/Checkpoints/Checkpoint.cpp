#include "Checkpoints/Checkpoint.h"

#include "Base/Files.h"
#include "Checkpoints/CheckpointFiles.h"
#include "Checkpoints/SavedSequences.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/ObjectCollectives.h"
#include "Progress/ProgressPrinter.h"
#include "Serialization/Entries.h"
#include "Serialization/ModelFormat.h"
#include "Serialization/StoredValues.h"
#include "Training/Criteria.h"
#include "Training/LearnerAdapter.h"
#include "Training/TrainingStep.h"

namespace lockstep
{
namespace
{
using CNTK::FunctionPtr;
using CNTK::LearnerPtr;
using CNTK::Variable;

constexpr size_t Version = 1;
constexpr const wchar_t* VersionKey = L"Version";
constexpr const wchar_t* LearnersKey = L"Learners";
constexpr const wchar_t* ExternalKey = L"ExternalState";
constexpr const wchar_t* WorkersKey = L"DistributedState";
constexpr const wchar_t* WorkerInternalKey = L"internal_worker_state";
constexpr const wchar_t* WorkerExternalKey = L"external_worker_state";

// This entry is saved if the graph has a random operator. It is in the model's dictionary and, if the ranks are
// asynchronous, also in each worker's.
constexpr Extension Positions{L"lockstep_sample_positions", 1};

// This entry of a worker holds its constants that differ from rank 0's, such as the statistics of batch normalization.
constexpr Extension OwnConstants{L"lockstep_constants", 1};

constexpr const char* Saving = "SaveCheckpoint";
constexpr const char* Restoring = "RestoreFromCheckpoint";

std::vector<Variable> ConstantsOf(const FunctionPtr& graph)
{
    const std::vector<CNTK::Constant> constants = graph->Constants();
    return Writable({constants.begin(), constants.end()});
}

// A learner may use collectives to gather its state. So the next learner starts only if the last succeeded on every
// rank.
ValueList LearnerStates(const ProcessGroup& group, const CNTK::Trainer& trainer)
{
    ValueList states;
    states.reserve(trainer.ParameterLearners().size());
    for (const LearnerPtr& learner : trainer.ParameterLearners())
        SucceedTogether(group, Saving, [&] { states.emplace_back(learner->CreateCheckpoint()); });
    return states;
}

constexpr size_t DigestLength = 16;

std::string DigestsOf(const std::vector<Variable>& constants)
{
    std::string digests;
    for (const Variable& constant : constants)
        digests += fmt::format("{:0{}x}", DigestOf(*constant.GetValue()), DigestLength);
    return digests;
}

void AddPositions(Dictionary& host, Replica& replica)
{
    if (const SamplePositions* positions = replica.Positions())
        Positions.AddTo(host).Add(L"next", positions->Agreed().next, L"reader_offset",
                                  positions->Agreed().readerOffset);
}

// On rank 0, returns a dictionary with an entry for each rank.
Dictionary WorkerStates(const ProcessGroup& group, Replica& replica, const FunctionPtr& graph,
                        const Dictionary& external)
{
    Dictionary own;

    // CNTK keeps its seeds in the internal entry, which stays empty here because Lockstep's seeds are in the model.
    own.Add(WorkerInternalKey, Dictionary(), WorkerExternalKey, external);
    if (replica.IsAsynchronous())
        AddPositions(own, replica);
    AddCarriedState(own, replica.Carried()->Save(), graph);

    const std::vector<Variable> constants = group.HasPeers() ? ConstantsOf(graph) : std::vector<Variable>();
    const std::string digests = DigestsOf(constants);
    std::string digestsOfMain = digests;
    Broadcast(group, digestsOfMain, 0, Saving);
    if (digestsOfMain != digests)
    {
        Dictionary& saved = OwnConstants.AddTo(own);
        digestsOfMain.resize(digests.size());
        for (size_t i = 0; i < constants.size(); ++i)
            if (digests.substr(i * DigestLength, DigestLength) != digestsOfMain.substr(i * DigestLength, DigestLength))
                StoreValue(saved, constants, i);
    }

    Dictionary byRank;
    for (Dictionary& state : Gather(group, own, Saving))
    {
        const std::wstring rank = std::to_wstring(byRank.Size());
        byRank[rank] = std::move(state);
    }
    return byRank;
}

// The parts of a checkpoint that belong to this rank.
struct RankState
{
    const Dictionary* external;
    const Dictionary* constants = nullptr;
    const Dictionary* positions = nullptr;
};

RankState RankStateOf(const Dictionary& state, const ProcessGroup& group, bool isDistributed)
{
    const size_t version = VersionOf(state, Version, L"checkpoint", VersionKey);
    const auto& external = Entry<Dictionary>(state, ExternalKey);
    const std::wstring rank = std::to_wstring(group.Rank());
    if (!isDistributed)
        return {&external};
    if (version == 0) // In this version, the external state has an entry for each rank.
        return {&Entry<Dictionary>(external, external.Contains(rank) ? rank : L"0")};
    const auto& workers = Entry<Dictionary>(state, WorkersKey);
    if (group.Rank() == 0 || !workers.Contains(rank))
        return {&external};

    // If the rank count has changed, the ranks get other samples than before, so all start from rank 0's constants.
    const auto& own = Entry<Dictionary>(workers, rank);
    if (workers.Size() != group.Size())
        return {&Entry<Dictionary>(own, WorkerExternalKey)};
    return {&Entry<Dictionary>(own, WorkerExternalKey), OwnConstants.FindIn(own), Positions.FindIn(own)};
}

// If the rank count has changed, the ranks get other sequences than before, so no recurrence has a state to go on from.
CarriedState::Snapshot OwnCarriedState(const Dictionary& state, const ProcessGroup& group, const FunctionPtr& graph)
{
    const size_t workers = state.Contains(WorkersKey) ? Entry<Dictionary>(state, WorkersKey).Size() : 0;
    if (std::max<size_t>(workers, 1) != group.Size())
        return {};
    return CarriedStateIn(
        workers == 0 ? state : Entry<Dictionary>(Entry<Dictionary>(state, WorkersKey), std::to_wstring(group.Rank())),
        graph);
}

std::optional<SamplePositions::Progress> PositionsIn(const Dictionary* saved)
{
    if (!saved)
        return std::nullopt;
    return SamplePositions::Progress{Entry<size_t>(*saved, L"next"), Entry<size_t>(*saved, L"reader_offset")};
}
} // namespace

void SaveCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                    const Dictionary& external)
{
    const ProcessGroup group = replica.CheckpointGroup();
    replica.Synchronize();
    MergeCoordinator::Await(group, Saving);
    FunctionPtr graph;
    Dictionary state;
    SucceedTogether(group, Saving, [&] {
        for (const LearnerPtr& learner : trainer.ParameterLearners())
            if (LearnerAdapter::Of(*learner).SampleCount() != 0)
                ThrowLogicError(
                    "SaveCheckpoint would lose the gradients that ComputeGradients has accumulated: call Update first");
        graph = CheckpointGraph(trainer);
    });
    state[LearnersKey] = LearnerStates(group, trainer);
    state.Add(VersionKey, Version, ExternalKey, external);
    state[WorkersKey] = replica.Distributed() ? WorkerStates(group, replica, graph, external) : Dictionary();
    if (!replica.Distributed())
        AddCarriedState(state, replica.Carried()->Save(), graph);

    SucceedTogether(group, Saving, [&] {
        if (group.Rank() != 0)
            return;
        Dictionary model = WriteModel(*graph, Values::Shared);
        AddPositions(model, replica);
        CheckpointFiles(PathOf(path)).Write(model, state);
    });
}

void RestoreCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                       const std::function<void(const Dictionary&)>& accept)
{
    const ProcessGroup group = replica.CheckpointGroup();
    MergeCoordinator::Await(group, Restoring);
    const std::vector<LearnerPtr>& learners = trainer.ParameterLearners();
    Dictionary model;
    Dictionary state;
    FunctionPtr graph;
    std::vector<std::function<void()>> undos;
    Dictionary modelBefore;
    for (const LearnerPtr& learner : learners)
        SucceedTogether(group, Restoring,
                        [&] { undos.push_back(LearnerAdapter::Of(*learner).GetUpdater().GetReducer().PrepareUndo()); });
    SucceedTogether(group, Restoring, [&] {
        graph = CheckpointGraph(trainer);
        if (group.HasPeers()) // The model is restored last, so it needs an undo only if a peer fails.
            modelBefore = graph->Serialize();
        if (group.Rank() == 0)
            CheckpointFiles(PathOf(path)).Read(model, state);
    });
    Broadcast(group, model, 0, Restoring);
    Broadcast(group, state, 0, Restoring);

    std::optional<SamplePositions::Progress> positions;
    CarriedState::Snapshot carried;
    size_t learnersRestored = 0;
    bool isModelRestored = false;
    const auto restore = [&] {
        const RankState own = RankStateOf(state, group, replica.Distributed() != nullptr);
        const auto& saved = Entry<ValueList>(state, LearnersKey);
        if (saved.size() != learners.size())
            ThrowRuntimeError("it has {} learners, but the trainer has {}", saved.size(), learners.size());
        positions = PositionsIn(own.positions ? own.positions : Positions.FindIn(model));
        carried = OwnCarriedState(state, group, graph);
        if (own.constants)
            CheckValues(*own.constants, ConstantsOf(graph));
        for (; learnersRestored < learners.size(); ++learnersRestored)
            learners[learnersRestored]->RestoreFromCheckpoint(saved[learnersRestored].Value<Dictionary>());
        accept(*own.external);
        graph->RestoreFromCheckpoint(model);
        isModelRestored = true;
        if (own.constants)
            RestoreValues(*own.constants, ConstantsOf(graph));
    };
    try
    {
        SucceedTogether(group, Restoring, restore);
    }
    catch (const std::exception& error)
    {
        for (size_t i = 0; i < learnersRestored; ++i)
            undos[i]();
        if (isModelRestored && group.HasPeers())
            graph->RestoreFromCheckpoint(modelBefore);
        ThrowRuntimeError("the checkpoint {} cannot be restored: {}", ToUtf8(path), error.what());
    }

    const size_t samples = trainer.TotalNumberOfSamplesSeen();
    for (const LearnerPtr& learner : learners)
        LearnerAdapter::Of(*learner).Discard();
    replica.Carried()->Restore(carried);
    replica.Resume(positions.value_or(SamplePositions::Progress{samples, 0}));
    ForEachPrinter(trainer.ProgressWriters(), [&](ProgressPrinter& printer) { printer.ResumeAt(samples); });
}
} // namespace lockstep

namespace CNTK
{
// NOLINTNEXTLINE(performance-unnecessary-value-param): CNTK's signature
void Trainer::SaveCheckpoint(const std::wstring& filePath, Dictionary externalState)
{
    lockstep::SaveCheckpoint(*this, m_step->GetReplica(), filePath, externalState);
}

Dictionary Trainer::RestoreFromCheckpoint(const std::wstring& filePath)
{
    Dictionary externalState;
    lockstep::RestoreCheckpoint(*this, m_step->GetReplica(), filePath,
                                [&](const Dictionary& saved) { externalState = saved; });
    return externalState;
}
} // namespace CNTK
