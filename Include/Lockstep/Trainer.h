// Training and testing, one minibatch at a time.
#pragma once

#include "Lockstep/Function.h"
#include "Lockstep/Learners.h"
#include "Lockstep/MinibatchSource.h"
#include "Lockstep/Progress.h"

namespace CNTK
{
class CNTK_API Evaluator : public std::enable_shared_from_this<Evaluator>
{
public:
    virtual ~Evaluator();

    /// The mean of the evaluation function over the minibatch. It involves no other worker, unless `distributed` is
    /// set: then all must call it, and the mean is over all their samples.
    double TestMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);
    double TestMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);

    /// These also fill `outputsToFetch`, as Function::Forward fills its outputs.
    double TestMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                         std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);
    double TestMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments,
                         std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);

    /// Gives the progress writers the totals of the tests since the last summary.
    void SummarizeTestProgress();

    FunctionPtr EvaluationFunction() const { return m_evaluationFunction; }
    const std::unordered_set<ProgressWriterPtr>& ProgressWriters() const { return m_progressWriters; }

    /// Operators are fused and have no times of their own, so this prints nothing, like CNTK's while timing is off.
    virtual void PrintNodeTiming() {}

protected:
    /// Only with `initializeCombined` must there be a function.
    explicit Evaluator(const FunctionPtr& evaluationFunction,
                       const std::vector<ProgressWriterPtr>& progressWriters = {}, bool initializeCombined = true);

    /// For distributed tests, in place of MPICommunicator().
    void SetCommunicator(DistributedCommunicatorPtr communicator);

    FunctionPtr m_evaluationFunction;
    std::unordered_set<ProgressWriterPtr> m_progressWriters;

private:
    friend struct lockstep::Access;
    friend class Trainer;
    friend class TrainingSession;

    std::unique_ptr<lockstep::Evaluation> m_evaluation;
};

CNTK_API EvaluatorPtr CreateEvaluator(const FunctionPtr& evaluationFunction,
                                      const std::vector<ProgressWriterPtr>& progressWriters = {});

enum class DataUnit : unsigned int
{
    Sweep = 0,
    Sample = 1,
    Minibatch = 2,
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

    /// Earlier versions of CNTK took no sweep flag. Templates, so that a braced list matches only those above.
    template <typename Feed,
              std::enable_if_t<std::is_same<Feed, std::unordered_map<Variable, ValuePtr>>::value, int> = 0>
    bool TrainMinibatch(const Feed& arguments,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice())
    {
        return TrainMinibatch(arguments, false, computeDevice);
    }

    template <typename Feed,
              std::enable_if_t<std::is_same<Feed, std::unordered_map<Variable, ValuePtr>>::value, int> = 0>
    bool TrainMinibatch(const Feed& arguments, Feed& outputsToFetch,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice())
    {
        return TrainMinibatch(arguments, false, outputsToFetch, computeDevice);
    }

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

    /// Gives the progress writers the totals of the training since the last summary.
    void SummarizeTrainingProgress();

    /// Writes the model to `filePath` and the rest to `filePath`.ckp. Whenever the process dies, they restore to the
    /// old checkpoint or to the new. With a distributed learner every worker must call these two, and only rank 0 uses
    /// the files.
    void SaveCheckpoint(const std::wstring& filePath, Dictionary externalState = Dictionary());

    /// Returns this worker's `externalState`, or else rank 0's. If it throws, nothing has changed.
    Dictionary RestoreFromCheckpoint(const std::wstring& filePath);

    size_t TotalNumberOfSamplesSeen() const { return TotalNumberOfUnitsSeen(DataUnit::Sample); }
    size_t TotalNumberOfUnitsSeen(DataUnit unit = DataUnit::Sample) const;
    FunctionPtr Model() const { return m_model; }
    FunctionPtr LossFunction() const { return m_lossFunction; }
    const std::vector<LearnerPtr>& ParameterLearners() const { return m_learners; }

private:
    friend struct lockstep::Access;
    friend class TrainingSession;

    Trainer(const FunctionPtr& model, const FunctionPtr& lossFunction, const FunctionPtr& evaluationFunction,
            const std::vector<LearnerPtr>& parameterLearners, const std::vector<ProgressWriterPtr>& progressWriters);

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
