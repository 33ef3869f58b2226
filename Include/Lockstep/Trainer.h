// Training and testing, one minibatch at a time.
#pragma once

#include "Lockstep/Function.h"
#include "Lockstep/Learners.h"
#include "Lockstep/MinibatchSource.h"
#include "Lockstep/Progress.h"

namespace lockstep
{
class EpochTrainer;
} // namespace lockstep

namespace CNTK
{
/// Computes a metric over test minibatches. Create one with CreateEvaluator.
class CNTK_API Evaluator : public std::enable_shared_from_this<Evaluator>
{
public:
    virtual ~Evaluator();

    /// Returns the mean of the evaluation function over the samples in `arguments`, or 0 if there are none. No other
    /// rank is involved unless `distributed` is set; then every rank must call it, and the mean covers the samples of
    /// all ranks.
    double TestMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);
    double TestMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);

    /// These overloads also compute the variables in `outputsToFetch`, as Function::Forward computes its outputs. A
    /// distributed test cannot fetch outputs, and throws std::invalid_argument if any are requested.
    double TestMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                         std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);
    double TestMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments,
                         std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                         const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice(),
                         bool distributed = false);

    /// Gives the progress writers the totals of the tests since the last summary, and resets those totals.
    void SummarizeTestProgress();

    /// Returns the metric, which is null for a trainer that was created without one.
    FunctionPtr EvaluationFunction() const { return m_evaluationFunction; }

    /// Returns the writers that receive progress reports.
    const std::unordered_set<ProgressWriterPtr>& ProgressWriters() const { return m_progressWriters; }

    /// Prints nothing. Operators are fused, so they have no individual timings.
    virtual void PrintNodeTiming() {}

protected:
    /// Throws std::invalid_argument if a writer is null, or if `initializeCombined` is set and the function is null.
    explicit Evaluator(const FunctionPtr& evaluationFunction,
                       const std::vector<ProgressWriterPtr>& progressWriters = {}, bool initializeCombined = true);

    /// Sets the ranks that take part in distributed tests. By default, all ranks of the job do.
    void SetCommunicator(DistributedCommunicatorPtr communicator);

    FunctionPtr m_evaluationFunction;
    std::unordered_set<ProgressWriterPtr> m_progressWriters;

private:
    friend struct lockstep::Access;
    friend class Trainer;
    friend class TrainingSession;

    std::unique_ptr<lockstep::Evaluation> m_evaluation;
};

/// Creates an evaluator for `evaluationFunction`, which must have one output. Tests are reported to `progressWriters`.
CNTK_API EvaluatorPtr CreateEvaluator(const FunctionPtr& evaluationFunction,
                                      const std::vector<ProgressWriterPtr>& progressWriters = {});

/// What a count or a frequency is measured in. A sweep is one pass over the data.
enum class DataUnit : unsigned int
{
    Sweep = 0,
    Sample = 1,
    Minibatch = 2,
};

/// The exit status of a job that was asked to stop and has saved its work. `lockstep run` does not restart such a job.
constexpr int PreemptedExitStatus = 75;

/// Computes the gradients of a loss and has its learners update the parameters. Create one with CreateTrainer.
class CNTK_API Trainer : public Evaluator
{
public:
    ~Trainer() override;

    /// Runs one training step: ComputeGradients, and then Update on every learner. `arguments` gives each input
    /// variable its data, and `isSweepEndInArguments` says whether the minibatch ends a sweep. Returns false if no rank
    /// had data or learning has stopped. With a distributed learner every rank must call it, even with an empty map.
    bool TrainMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    bool TrainMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments, bool isSweepEndInArguments,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// These overloads also compute the variables in `outputsToFetch`, as Function::Forward computes its outputs.
    bool TrainMinibatch(const std::unordered_map<Variable, MinibatchData>& arguments,
                        std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    bool TrainMinibatch(const std::unordered_map<Variable, ValuePtr>& arguments, bool isSweepEndInArguments,
                        std::unordered_map<Variable, ValuePtr>& outputsToFetch,
                        const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// These overloads take the minibatch not to end a sweep, as earlier versions of CNTK did. They are templates so
    /// that a braced list matches only the overloads above.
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

    /// Runs the forward and backward passes, and adds the gradients to those that the next Learner::Update will apply.
    /// Several calls before one update act as one larger minibatch. Ranks may make different numbers of calls.
    void ComputeGradients(const std::unordered_map<Variable, MinibatchData>& arguments,
                          const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());
    void ComputeGradients(const std::unordered_map<Variable, ValuePtr>& arguments, bool isSweepEndInArguments,
                          const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice());

    /// This overload takes the minibatch not to end a sweep. It is a template so that a braced list matches only the
    /// first overload.
    template <typename Feed,
              std::enable_if_t<std::is_same<Feed, std::unordered_map<Variable, ValuePtr>>::value, int> = 0>
    void ComputeGradients(const Feed& arguments,
                          const DeviceDescriptor& computeDevice = DeviceDescriptor::UseDefaultDevice())
    {
        ComputeGradients(arguments, false, computeDevice);
    }

    /// Returns the mean loss for a sample of the last minibatch. Throws std::runtime_error if that had no samples.
    /// After a data-parallel update the mean covers all ranks; before the update, it covers what this rank has
    /// accumulated.
    double PreviousMinibatchLossAverage() const;

    /// Works like PreviousMinibatchLossAverage for the evaluation function, and throws if the trainer has none.
    double PreviousMinibatchEvaluationAverage() const;

    /// Returns the number of samples that PreviousMinibatchLossAverage covers.
    size_t PreviousMinibatchSampleCount() const;

    /// Gives the progress writers the totals of the training since the last summary, and resets those totals. Under
    /// block momentum, every rank must call it.
    void SummarizeTrainingProgress();

    /// Writes the model to `filePath`, and the learners' state and `externalState` to `filePath`.ckp. If the process
    /// dies meanwhile, the files restore either the old checkpoint or the new one. With a distributed learner every
    /// rank must call it, and only rank 0 writes. Throws between ComputeGradients and the update. Also throws, and
    /// keeps the old files, if weights that are finite in them have become NaN or infinite, or if another trainer that
    /// is still running in another job or rank has saved them.
    void SaveCheckpoint(const std::wstring& filePath, Dictionary externalState = Dictionary());

    /// Restores what SaveCheckpoint wrote, and returns the `externalState` that this rank saved, or rank 0's if this
    /// rank is new. With a distributed learner every rank must call it, and only rank 0 reads. If it throws, nothing
    /// has changed, unless its message says that a file could not be read a second time.
    Dictionary RestoreFromCheckpoint(const std::wstring& filePath);

    /// Returns whether any rank has received SIGTERM or SIGUSR1, so that a training loop can save a checkpoint and exit
    /// with PreemptedExitStatus. Call it on every rank after each step: it turns true in the same step on all of them,
    /// or under block momentum at the same merge. From the first call until the trainer is destroyed, the two signals
    /// do not end the process. A signal that the program handles or ignores is left alone.
    bool ShouldStop();

    /// Returns the number of samples trained on so far, by all ranks together.
    size_t TotalNumberOfSamplesSeen() const { return TotalNumberOfUnitsSeen(DataUnit::Sample); }

    /// Returns the number of samples, minibatches or whole sweeps trained on so far.
    size_t TotalNumberOfUnitsSeen(DataUnit unit = DataUnit::Sample) const;

    /// Returns the model given to CreateTrainer, which may be null.
    FunctionPtr Model() const { return m_model; }

    /// Returns the function that training minimizes.
    FunctionPtr LossFunction() const { return m_lossFunction; }

    /// Returns the learners in the order given to CreateTrainer.
    const std::vector<LearnerPtr>& ParameterLearners() const { return m_learners; }

private:
    friend struct lockstep::Access;
    friend class TrainingSession;
    friend class lockstep::EpochTrainer;

    Trainer(const FunctionPtr& model, const FunctionPtr& lossFunction, const FunctionPtr& evaluationFunction,
            const std::vector<LearnerPtr>& parameterLearners, const std::vector<ProgressWriterPtr>& progressWriters);

    FunctionPtr m_model;
    FunctionPtr m_lossFunction;
    std::vector<LearnerPtr> m_learners;
    std::unique_ptr<lockstep::TrainingStep> m_step;
};

/// Creates a trainer that minimizes the sum of `lossFunction` over the samples. `evaluationFunction` is a metric that
/// is only reported, and `model` is saved in checkpoints; either may be null. Parameters without a learner stay
/// unchanged. Throws std::invalid_argument if there is no learner, a parameter has two, or only some learners are
/// distributed.
CNTK_API TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                                  const FunctionPtr& evaluationFunction,
                                  const std::vector<LearnerPtr>& parameterLearners,
                                  const std::vector<ProgressWriterPtr>& progressWriters = {});

/// Works like the overload above, without an evaluation function.
CNTK_API TrainerPtr CreateTrainer(const FunctionPtr& model, const FunctionPtr& lossFunction,
                                  const std::vector<LearnerPtr>& parameterLearners,
                                  const std::vector<ProgressWriterPtr>& progressWriters = {});
} // namespace CNTK
