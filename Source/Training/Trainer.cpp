#include "Lockstep/Trainer.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Checkpoints/Checkpoint.h"
#include "Distributed/Reducers/SynchronousReducer.h"
#include "Graph/Traversal.h"
#include "Lockstep/Distributed.h"
#include "Progress/ProgressPrinter.h"
#include "Training/Criteria.h"
#include "Training/Evaluation.h"
#include "Training/TrainingStep.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
void CheckLearners(const std::vector<LearnerPtr>& learners, const std::vector<Variable>& graph)
{
    if (learners.empty() || std::ranges::count(learners, nullptr) != 0)
        ThrowInvalidArgument("CreateTrainer needs one or more learners, and none may be null");
    const auto isDistributed = [](const LearnerPtr& learner) {
        return dynamic_cast<DistributedLearner*>(learner.get()) != nullptr;
    };
    if (std::ranges::any_of(learners, isDistributed) && !std::ranges::all_of(learners, isDistributed))
        ThrowInvalidArgument(
            "CreateTrainer: some learners are distributed and some are not, so the ranks would drift apart");
    const auto warmUpOf = [&](const LearnerPtr& learner) {
        return isDistributed(learner) ? static_cast<DistributedLearner&>(*learner).ParallelizationAfter() : 0;
    };
    if (std::ranges::adjacent_find(learners, std::not_equal_to(), warmUpOf) != learners.end())
        ThrowInvalidArgument(
            "CreateTrainer: the learners differ in distributeAfterSamples, but share their minibatches");

    std::unordered_set<Parameter> covered;
    for (const LearnerPtr& learner : learners)
    {
        RequireInGraph({learner->Parameters().begin(), learner->Parameters().end()}, graph);
        for (const Parameter& parameter : learner->Parameters())
            if (!covered.insert(parameter).second)
                ThrowInvalidArgument("CreateTrainer: {} has two learners", Describe(parameter));
    }
}

double Average(const Replica& replica, size_t criterion)
{
    if (replica.PreviousSamples() == 0)
        ThrowRuntimeError("there is no average, because the previous minibatch had no samples or there was none");
    return replica.PreviousCriteria().at(criterion) / static_cast<double>(replica.PreviousSamples());
}
} // namespace

Trainer::Trainer(const FunctionPtr& model, const FunctionPtr& lossFunction, const FunctionPtr& evaluationFunction,
                 const std::vector<LearnerPtr>& parameterLearners,
                 const std::vector<ProgressWriterPtr>& progressWriters)
    : Evaluator(evaluationFunction, progressWriters, false), m_model(model), m_lossFunction(lossFunction),
      m_learners(parameterLearners)
{
    if (!lossFunction)
        ThrowInvalidArgument("CreateTrainer: the loss function is null");
    std::vector<Variable> sums{lossFunction->Output()};
    if (evaluationFunction)
        sums.push_back(evaluationFunction->Output());

    std::vector<Variable> roots = model ? model->Outputs() : std::vector<Variable>();
    roots.insert(roots.end(), sums.begin(), sums.end());
    std::vector<Variable> graph = Dependencies(roots);
    CheckLearners(m_learners, graph);
    if (const auto distributed = std::dynamic_pointer_cast<DistributedLearner>(m_learners.front()))
    {
        SetCommunicator(distributed->GetCommunicator());
        if (m_learners.size() == 1)
            distributed->SetAsMetricAggregator();
    }
    m_evaluation->SetGraph(graph);
    m_step = std::make_unique<TrainingStep>(std::move(sums), SamplesOfLoss(lossFunction), std::move(graph), m_learners);

    // Block momentum and a program's own distributed learner communicate in a summary, even on a rank without writers.
    const Learner* aggregator = &m_step->GetReplica().Aggregator();
    const auto* builtIn = dynamic_cast<const TeamLearner*>(aggregator);
    if (!progressWriters.empty() ||
        (builtIn ? builtIn->StepsApart() : dynamic_cast<const DistributedLearner*>(aggregator) != nullptr))
        m_step->GetReplica().Progress().emplace(m_progressWriters, evaluationFunction != nullptr,
                                                DeviceOf(m_learners.front()->Parameters()));
    if (builtIn)
        m_evaluation->SetGroup(builtIn->Group());
    if (builtIn && builtIn->StepsApart())
        ForEachPrinter(m_progressWriters,
                       [&](ProgressPrinter& printer) { printer.SetShares(builtIn->Group().Size()); });
    for (const LearnerPtr& learner : m_learners)
        learner->AddProgressWriters(progressWriters);
}

Trainer::~Trainer() = default;

bool Trainer::TrainMinibatch(const MinibatchMap& arguments, const DeviceDescriptor& computeDevice)
{
    ValueMap none;
    return TrainMinibatch(arguments, none, computeDevice);
}

bool Trainer::TrainMinibatch(const ValueMap& arguments, bool isSweepEndInArguments,
                             const DeviceDescriptor& computeDevice)
{
    ValueMap none;
    return TrainMinibatch(arguments, isSweepEndInArguments, none, computeDevice);
}

bool Trainer::TrainMinibatch(const MinibatchMap& arguments, ValueMap& outputsToFetch,
                             const DeviceDescriptor& computeDevice)
{
    return m_step->Train(arguments, outputsToFetch, computeDevice);
}

bool Trainer::TrainMinibatch(const ValueMap& arguments, bool isSweepEndInArguments, ValueMap& outputsToFetch,
                             const DeviceDescriptor& computeDevice)
{
    return m_step->Train({arguments, isSweepEndInArguments}, outputsToFetch, computeDevice);
}

void Trainer::ComputeGradients(const MinibatchMap& arguments, const DeviceDescriptor& computeDevice)
{
    ValueMap none;
    m_step->ComputeGradients(arguments, none, computeDevice, false);
}

void Trainer::ComputeGradients(const ValueMap& arguments, bool isSweepEndInArguments,
                               const DeviceDescriptor& computeDevice)
{
    ValueMap none;
    m_step->ComputeGradients({arguments, isSweepEndInArguments}, none, computeDevice, false);
}

double Trainer::PreviousMinibatchLossAverage() const
{
    return Average(m_step->GetReplica(), 0);
}

double Trainer::PreviousMinibatchEvaluationAverage() const
{
    if (!m_evaluationFunction)
        ThrowInvalidArgument("there is no evaluation average, because the trainer has no evaluation function");
    return Average(m_step->GetReplica(), 1);
}

size_t Trainer::PreviousMinibatchSampleCount() const
{
    return m_step->GetReplica().PreviousSamples();
}

size_t Trainer::TotalNumberOfUnitsSeen(DataUnit unit) const
{
    const Learner& learner = m_step->GetReplica().Aggregator();
    switch (unit)
    {
    case DataUnit::Sweep: return learner.TotalNumberOfSweepsSeen();
    case DataUnit::Sample: return learner.TotalNumberOfSamplesSeen();
    case DataUnit::Minibatch: return learner.TotalNumberOfMinibatchesSeen();
    }
    ThrowInvalidArgument("{} is not a DataUnit", static_cast<unsigned>(unit));
}

void Trainer::SummarizeTrainingProgress()
{
    Replica& replica = m_step->GetReplica();
    if (std::optional<TrainingProgress>& progress = replica.Progress())
        progress->Summarize(dynamic_cast<DistributedLearner*>(&replica.Aggregator()));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): CNTK's signature
void Trainer::SaveCheckpoint(const std::wstring& filePath, Dictionary externalState)
{
    lockstep::SaveCheckpoint(*this, m_step->GetReplica(), filePath, externalState);
}

Dictionary Trainer::RestoreFromCheckpoint(const std::wstring& filePath)
{
    Dictionary externalState;
    RestoreCheckpoint(*this, m_step->GetReplica(), filePath, [&](const Dictionary& saved) { externalState = saved; });
    return externalState;
}

TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                         const FunctionPtr& evaluationFunction, const std::vector<LearnerPtr>& parameterLearners,
                         const std::vector<ProgressWriterPtr>& progressWriters)
{
    return Access::Make<Trainer>(model, lossFunction, evaluationFunction, parameterLearners, progressWriters);
}

TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                         const std::vector<LearnerPtr>& parameterLearners,
                         const std::vector<ProgressWriterPtr>& progressWriters)
{
    return CreateTrainer(model, lossFunction, nullptr, parameterLearners, progressWriters);
}
} // namespace CNTK
