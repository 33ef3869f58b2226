// Training and testing, one minibatch at a time.
#pragma once

#include "Lockstep/Function.h"
#include "Lockstep/Learners.h"
#include "Lockstep/MinibatchSource.h"

namespace CNTK
{
class CNTK_API Evaluator : public std::enable_shared_from_this<Evaluator>
{
public:
    virtual ~Evaluator();

    /// The mean of the evaluation function over the minibatch. It involves no other worker: `distributed` is not
    /// supported yet.
    double TestMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);
    double TestMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);

    FunctionPtr EvaluationFunction() const { return m_evaluationFunction; }

protected:
    explicit Evaluator(const FunctionPtr& evaluationFunction);

    FunctionPtr m_evaluationFunction;

private:
    std::unique_ptr<lockstep::Evaluation> m_evaluation;
};

class CNTK_API Trainer : public Evaluator
{
public:
    ~Trainer() override;

    /// ComputeGradients, then Update on every learner. Returns false if no worker had data, or learning has stopped.
    /// With a distributed learner every worker must call it, even with no arguments.
    bool TrainMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    bool TrainMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments, bool isSweepEndInArguments,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// These also fill `outputsToFetch`, as Function::Forward fills its outputs.
    bool TrainMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                        std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    bool TrainMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments, bool isSweepEndInArguments,
                        std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// Adds this minibatch's gradients to those that wait for Learner::Update.
    void ComputeGradients(const std::unordered_map<Variable, MinibatchData>& arguments,
                          const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    void ComputeGradients(const std::unordered_map<Variable, ValuePtr>& arguments, bool isSweepEndInArguments,
                          const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    // A template, so that a braced list of Values matches only the first overload.
    template <typename Feed,
              std::enable_if_t<std::is_same<Feed, std::unordered_map<Variable, ValuePtr>>::value, int> = 0>
    void ComputeGradients(const Feed& arguments,
                          const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice())
    {
        ComputeGradients(arguments, false, computeDevice);
    }

    /// After an update these cover all workers; before it, what this one has accumulated.
    double PreviousMinibatchLossAverage() const;
    double PreviousMinibatchEvaluationAverage() const;
    size_t PreviousMinibatchSampleCount() const;

    size_t TotalNumberOfSamplesSeen() const;
    FunctionPtr Model() const { return m_model; }
    FunctionPtr LossFunction() const { return m_lossFunction; }
    const std::vector<LearnerPtr>& ParameterLearners() const { return m_learners; }

private:
    friend struct lockstep::Access;

    Trainer(const FunctionPtr& model, const FunctionPtr& lossFunction, const FunctionPtr& evaluationFunction,
            const std::vector<LearnerPtr>& parameterLearners);

    FunctionPtr m_model;
    FunctionPtr m_lossFunction;
    std::vector<LearnerPtr> m_learners;
    std::unique_ptr<lockstep::TrainingStep> m_step;
};

/// Minimizes the sum of `lossFunction` over the samples. Parameters that no learner has stay as they are.
CNTK_API TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                                  const FunctionPtr& evaluationFunction,
                                  const std::vector<LearnerPtr>& parameterLearners,
                                  const std::vector<ProgressWriterPtr>& progressWriters = {});

CNTK_API TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                                  const std::vector<LearnerPtr>& parameterLearners,
                                  const std::vector<ProgressWriterPtr>& progressWriters = {});
} // namespace CNTK
