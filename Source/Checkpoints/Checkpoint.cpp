#include "Checkpoints/Checkpoint.h"

#include "Base/Files.h"
#include "Checkpoints/CheckpointFiles.h"
#include "Checkpoints/SavedSequences.h"
#include "Distributed/Agreement.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/Reducers/SynchronousReducer.h"
#include "Progress/ProgressPrinter.h"
#include "Serialization/Entries.h"
#include "Serialization/ModelFormat.h"
#include "Serialization/StoredValues.h"
#include "Training/Criteria.h"
#include "Training/PendingUpdate.h"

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

// If the graph has a random operator: in the model's dictionary and, if the ranks step apart, in each worker's.
constexpr Extension Positions{L"lockstep_sample_positions", 1};

// In a worker's dictionary: its constants that are not rank 0's, such as the statistics of batch normalization.
constexpr Extension OwnConstants{L"lockstep_constants", 1};

constexpr const char* Saving = "SaveCheckpoint";
constexpr const char* Restoring = "RestoreFromCheckpoint";

bool IsDistributed(const CNTK::Trainer& trainer)
{
    return dynamic_cast<CNTK::DistributedLearner*>(trainer.ParameterLearners().front().get()) != nullptr;
}

std::vector<Variable> ConstantsOf(const FunctionPtr& graph)
{
    const std::vector<CNTK::Constant> constants = graph->Constants();
    return Writable({constants.begin(), constants.end()});
}

// A learner may communicate for its state, so none starts unless all went well so far on every rank.
ValueList LearnerStates(const ProcessGroup& group, const CNTK::Trainer& trainer)
{
    ValueList states;
    states.reserve(trainer.ParameterLearners().size());
    for (const LearnerPtr& learner : trainer.ParameterLearners())
        SucceedTogether(group, Saving, [&] { states.emplace_back(learner->CreateCheckpoint()); });
    return states;
}

std::function<void()> PrepareUndo(const LearnerPtr& learner)
{
    if (auto* builtIn = dynamic_cast<TeamLearner*>(learner.get()))
        return builtIn->PrepareUndo();
    return [learner, before = learner->CreateCheckpoint()] { learner->RestoreFromCheckpoint(before); };
}

constexpr size_t DigestLength = 16;

std::string DigestsOf(const std::vector<Variable>& constants)
{
    std::string digests;
    for (const Variable& constant : constants)
    {
        const NDArrayViewPtr value = OnDevice(constant.GetValue(), DeviceDescriptor::CPUDevice());
        const std::string_view bytes(reinterpret_cast<const char*>(BytesOf(*value)),
                                     ByteSize(value->GetDataType(), value->Shape()));
        digests += fmt::format("{:0{}x}", std::hash<std::string_view>()(bytes), DigestLength);
    }
    return digests;
}

void AddPositions(Dictionary& host, Replica& replica)
{
    if (const SamplePositions* positions = replica.Positions())
        Positions.AddTo(host).Add(L"next", positions->Agreed().next, L"reader_offset",
                                  positions->Agreed().readerOffset);
}

// By rank, on rank 0.
Dictionary WorkerStates(const ProcessGroup& group, Replica& replica, const FunctionPtr& graph,
                        const Dictionary& external)
{
    Dictionary own;
    own.Add(WorkerInternalKey, Dictionary(), WorkerExternalKey, external); // All ranks have the model's seeds.
    if (replica.StepsApart())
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

struct OwnPart
{
    const Dictionary* external;
    const Dictionary* constants = nullptr;
    const Dictionary* positions = nullptr;
};

OwnPart OwnPartOf(const Dictionary& state, const ProcessGroup& group, bool isDistributed)
{
    const size_t version = VersionOf(state, Version, L"checkpoint", VersionKey);
    const auto& external = Entry<Dictionary>(state, ExternalKey);
    const std::wstring rank = std::to_wstring(group.Rank());
    if (!isDistributed)
        return {&external};
    if (version == 0) // Its external state is by rank.
        return {&Entry<Dictionary>(external, external.Contains(rank) ? rank : L"0")};
    const auto& workers = Entry<Dictionary>(state, WorkersKey);
    if (group.Rank() == 0 || !workers.Contains(rank))
        return {&external};

    // At another rank count the ranks get other samples, and all start from rank 0's constants.
    const auto& own = Entry<Dictionary>(workers, rank);
    if (workers.Size() != group.Size())
        return {&Entry<Dictionary>(own, WorkerExternalKey)};
    return {&Entry<Dictionary>(own, WorkerExternalKey), OwnConstants.FindIn(own), Positions.FindIn(own)};
}

// At another rank count the ranks get other sequences, so none has a state to go on from.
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

ProcessGroup CheckpointGroup(const CNTK::Trainer& trainer)
{
    if (const auto* builtIn = dynamic_cast<TeamLearner*>(trainer.ParameterLearners().front().get()))
        return builtIn->Group();
    return ProcessGroupOf(IsDistributed(trainer) ? CNTK::InitializeDistributed() : nullptr);
}

void SaveCheckpoint(const CNTK::Trainer& trainer, Replica& replica, const std::wstring& path,
                    const Dictionary& external)
{
    const ProcessGroup group = CheckpointGroup(trainer);
    replica.Synchronize();
    MergeCoordinator::Await(group, Saving);
    FunctionPtr graph;
    Dictionary state;
    SucceedTogether(group, Saving, [&] {
        for (const LearnerPtr& learner : trainer.ParameterLearners())
            if (Access::Pending(*learner)->SampleCount() != 0)
                ThrowLogicError(
                    "SaveCheckpoint would lose the gradients that ComputeGradients has accumulated: call Update first");
        graph = CheckpointGraph(trainer);
    });
    state[LearnersKey] = LearnerStates(group, trainer);
    state.Add(VersionKey, Version, ExternalKey, external);
    state[WorkersKey] = IsDistributed(trainer) ? WorkerStates(group, replica, graph, external) : Dictionary();
    if (!IsDistributed(trainer))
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
    const ProcessGroup group = CheckpointGroup(trainer);
    MergeCoordinator::Await(group, Restoring);
    const std::vector<LearnerPtr>& learners = trainer.ParameterLearners();
    Dictionary model;
    Dictionary state;
    FunctionPtr graph;
    std::vector<std::function<void()>> undos;
    Dictionary modelBefore;
    for (const LearnerPtr& learner : learners)
        SucceedTogether(group, Restoring, [&] { undos.push_back(PrepareUndo(learner)); });
    SucceedTogether(group, Restoring, [&] {
        graph = CheckpointGraph(trainer);
        if (group.HasPeers()) // The model comes last, so only a peer can fail after it.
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
        const OwnPart own = OwnPartOf(state, group, IsDistributed(trainer));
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
        Access::Pending(*learner)->Discard();
    replica.Carried()->Restore(carried);
    replica.Resume(positions.value_or(SamplePositions::Progress{samples, 0}));
    ForEachPrinter(trainer.ProgressWriters(), [&](ProgressPrinter& printer) { printer.ResumeAt(samples); });
}
} // namespace lockstep
