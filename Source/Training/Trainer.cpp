#include "Lockstep/Trainer.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Traversal.h"
#include "Lockstep/Distributed.h"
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
                 const std::vector<LearnerPtr>& parameterLearners)
    : Evaluator(evaluationFunction), m_model(model), m_lossFunction(lossFunction), m_learners(parameterLearners)
{
    if (!lossFunction)
        ThrowInvalidArgument("CreateTrainer: the loss function is null");
    std::vector<Variable> sums{lossFunction->Output()};
    if (sums.front().DynamicAxes().empty())
        ThrowInvalidArgument("CreateTrainer: the loss {} does not depend on an input with a batch axis",
                             Describe(sums.front()));
    if (evaluationFunction)
        sums.push_back(evaluationFunction->Output());

    std::vector<Variable> roots = model ? model->Outputs() : std::vector<Variable>();
    roots.insert(roots.end(), sums.begin(), sums.end());
    std::vector<Variable> graph = Dependencies(roots);
    CheckLearners(m_learners, graph);
    m_step = std::make_unique<TrainingStep>(std::move(sums), std::move(graph), m_learners);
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

size_t Trainer::TotalNumberOfSamplesSeen() const
{
    return m_learners.front()->TotalNumberOfSamplesSeen();
}

TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                         const FunctionPtr& evaluationFunction, const std::vector<LearnerPtr>& parameterLearners,
                         const std::vector<ProgressWriterPtr>& progressWriters)
{
    if (!progressWriters.empty())
        ThrowNotSupportedYet("ProgressWriter");
    return Access::Make<Trainer>(model, lossFunction, evaluationFunction, parameterLearners);
}

TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                         const std::vector<LearnerPtr>& parameterLearners,
                         const std::vector<ProgressWriterPtr>& progressWriters)
{
    return CreateTrainer(model, lossFunction, nullptr, parameterLearners, progressWriters);
}
} // namespace CNTK
