// The public Trainer. Its SaveCheckpoint and RestoreFromCheckpoint are in Checkpoints/Checkpoint.cpp.
#include "Lockstep/Trainer.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Traversal.h"
#include "Lockstep/Distributed.h"
#include "Progress/ProgressPrinter.h"
#include "Training/Criteria.h"
#include "Training/Evaluation.h"
#include "Training/LearnerAdapter.h"
#include "Training/TrainingStep.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
std::vector<PendingUpdate*> CheckedLearners(const std::vector<LearnerPtr>& learners, const std::vector<Variable>& graph)
{
    if (learners.empty() || std::ranges::count(learners, nullptr) != 0)
        ThrowInvalidArgument("CreateTrainer needs one or more learners, and none may be null");
    std::vector<PendingUpdate*> adapted;
    adapted.reserve(learners.size());
    for (const LearnerPtr& learner : learners)
    {
        adapted.push_back(&LearnerAdapter::Of(*learner));
        DistributedLearner* first = adapted.front()->GetUpdater().Context().distributed;
        DistributedLearner* last = adapted.back()->GetUpdater().Context().distributed;
        if ((first == nullptr) != (last == nullptr))
            ThrowInvalidArgument(
                "CreateTrainer: some learners are distributed and some are not, so the ranks would drift apart");
        if (first && last && first->ParallelizationAfter() != last->ParallelizationAfter())
            ThrowInvalidArgument(
                "CreateTrainer: the learners differ in distributeAfterSamples, but share their minibatches");
    }

    std::unordered_set<Parameter> covered;
    for (const LearnerPtr& learner : learners)
    {
        RequireInGraph({learner->Parameters().begin(), learner->Parameters().end()}, graph);
        for (const Parameter& parameter : learner->Parameters())
            if (!covered.insert(parameter).second)
                ThrowInvalidArgument("CreateTrainer: {} has two learners", Describe(parameter));
    }
    return adapted;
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
    const std::vector<PendingUpdate*> learners = CheckedLearners(m_learners, graph);
    if (DistributedLearner* distributed = learners.front()->GetUpdater().Context().distributed)
    {
        SetCommunicator(distributed->GetCommunicator());
        if (learners.size() == 1)
            distributed->SetAsMetricAggregator();
    }
    m_step = std::make_unique<TrainingStep>(std::move(sums), SamplesOfLoss(lossFunction), graph, learners);
    m_evaluation->SetGraph(std::move(graph));

    // Block momentum, and a distributed learner that the program wrote, communicate in a summary. So they need the
    // running sums even on a rank that has no writers.
    Replica& replica = m_step->GetReplica();
    Updater& aggregator = replica.Aggregator();
    const bool isAsynchronous = aggregator.GetReducer().IsAsynchronous();
    if (!progressWriters.empty() || isAsynchronous || (replica.Distributed() && !aggregator.HasGroup()))
        replica.Progress().emplace(m_progressWriters, evaluationFunction != nullptr, replica.Device());
    if (aggregator.HasGroup())
        m_evaluation->SetGroup(aggregator.Context().group);
    if (replica.Scope() == BatchScope::PerRank)
        m_evaluation->UsePerRankStatistics();
    if (isAsynchronous)
        ForEachPrinter(m_progressWriters,
                       [&](ProgressPrinter& printer) { printer.SetRankCount(aggregator.Context().group.Size()); });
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
    m_step->ComputeGradients(arguments, computeDevice);
}

void Trainer::ComputeGradients(const ValueMap& arguments, bool isSweepEndInArguments,
                               const DeviceDescriptor& computeDevice)
{
    m_step->ComputeGradients({arguments, isSweepEndInArguments}, computeDevice);
}

bool Trainer::ShouldStop()
{
    Replica& replica = m_step->GetReplica();
    replica.ListenForStop();
    replica.PollForStop();
    return replica.IsStopAgreed();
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
    const Learner& learner = m_step->GetReplica().Aggregator().Context().learner;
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
        progress->Summarize(replica.Aggregator().Context().distributed);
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
