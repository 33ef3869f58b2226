// A whole training run: the loop, with checkpoints, progress, cross-validation and a final test.
#pragma once

#include "Lockstep/Trainer.h"

namespace CNTK
{
// In this file, a frequency of 0 means never, and the largest size_t means only at the end of training. An empty
// `inputVarToStream` in a config means the same streams as in training.

/// Says where and how often a session saves checkpoints.
struct CNTK_API CheckpointConfig
{
    /// Saves to `checkPointFileName` every `checkpointFrequency` units and at the end; an empty name turns checkpoints
    /// off. With `restoreFromCheckpointIfExists`, training resumes from an existing checkpoint. With
    /// `preserveAllCheckpoints`, each checkpoint's index is appended to the name, and the last is also saved under the
    /// plain name.
    CheckpointConfig(const std::wstring& checkPointFileName,
                     size_t checkpointFrequency = std::numeric_limits<size_t>::max(),
                     DataUnit checkpointFrequencyUnit = DataUnit::Sample, bool restoreFromCheckpointIfExists = true,
                     bool preserveAllCheckpoints = false);

private:
    friend class TrainingSession;

    std::wstring m_fileName;
    size_t m_frequency;
    DataUnit m_frequencyUnit;
    bool m_restore;
    bool m_preserveAll;
};

/// Says on what data and how often a session validates the model.
struct CNTK_API CrossValidationConfig
{
    /// Every `crossValidationFrequency` units, evaluates up to `maxSamples` samples of the source, in minibatches whose
    /// size the schedule gives, and then rewinds the source. With a null source, only the session's callbacks are
    /// called.
    CrossValidationConfig(const MinibatchSourcePtr& crossValidationSource,
                          const MinibatchSizeSchedule& crossValidationSchedule = MinibatchSizeSchedule(64),
                          size_t crossValidationFrequency = std::numeric_limits<size_t>::max(),
                          DataUnit crossValidationFrequencyUnit = DataUnit::Sample,
                          size_t maxSamples = std::numeric_limits<size_t>::max(),
                          const std::unordered_map<Variable, StreamInformation>& inputVarToStream = {});

private:
    friend class TrainingSession;

    MinibatchSourcePtr m_source;
    MinibatchSizeSchedule m_sizes;
    size_t m_frequency;
    DataUnit m_frequencyUnit;
    size_t m_maxSamples;
    std::unordered_map<Variable, StreamInformation> m_streams;
};

/// Says on what data a session tests the model after training.
struct CNTK_API TestConfig
{
    /// Evaluates all of `source`, which must be finite, in minibatches whose size `schedule` gives. A null source means
    /// no test.
    TestConfig(const MinibatchSourcePtr& source, const MinibatchSizeSchedule& schedule = MinibatchSizeSchedule(64),
               const std::unordered_map<Variable, StreamInformation>& inputVarToStream = {});

private:
    friend class TrainingSession;

    MinibatchSourcePtr m_source;
    MinibatchSizeSchedule m_sizes;
    std::unordered_map<Variable, StreamInformation> m_streams;
};

/// The training loop. With a distributed learner every rank must run the session, which divides each training and test
/// minibatch among the ranks. Derive from it to choose the minibatch size, or to receive callbacks, which run on every
/// rank.
class CNTK_API TrainingSession
{
public:
    /// Takes the same arguments as CreateTrainingSession.
    TrainingSession(const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
                    const MinibatchSizeSchedule& minibatchSizeSchedule,
                    const std::unordered_map<Variable, StreamInformation>& inputVarToStream,
                    size_t maxNumTrainingSamples, size_t progressFrequency, DataUnit progressFrequencyUnit,
                    const CheckpointConfig& checkpointing, const CrossValidationConfig& crossValidation,
                    const TestConfig& test);
    TrainingSession(const TrainingSession&) = delete;
    TrainingSession& operator=(const TrainingSession&) = delete;
    virtual ~TrainingSession();

    /// Resumes from the configured checkpoint if it exists, trains until the source ends, the sample limit is reached
    /// or a callback returns false, and then runs the test. Throws std::invalid_argument at the start if a source lacks
    /// a stream, or is infinite and has no limit. Throws std::runtime_error if a weight becomes NaN or infinite, or if
    /// another running session saves under the same name.
    ///
    /// If the session saves checkpoints, SIGTERM or SIGUSR1 on any rank makes all ranks finish their step, save, and
    /// end the process with PreemptedExitStatus. A signal that the program handles or ignores is left alone.
    void Train(const DeviceDescriptor& computeDevice);

    /// Restores the trainer and the training source's position. With a distributed learner every rank must call it.
    void RestoreFromCheckpoint(const std::wstring& checkpointFileName);

    /// Returns the size of the next minibatch in samples. It counts all ranks together, except under block momentum.
    virtual size_t GetMinibatchSize() { return m_sizes[m_trainer->TotalNumberOfSamplesSeen()]; }

    /// This is called after each minibatch is read and before it is trained on.
    virtual void OnMinibatchStart() {}

    /// This is called after each training step. Returning false stops the training.
    virtual bool OnMinibatchEnd() { return true; }

    /// This is called before a checkpoint is saved. Indices count the checkpoint periods from 0.
    virtual void OnCheckpointStart(size_t /*checkpointIndex*/) {}

    /// This is called after a checkpoint has been saved.
    virtual void OnCheckpointEnd(size_t /*checkpointIndex*/) {}

    /// This is called before a cross-validation. Indices count the validation periods from 0.
    virtual void OnCrossValidationStart(size_t /*validationIndex*/) {}

    /// This is called after a cross-validation, with the mean of the metric over all ranks. Returning false stops the
    /// training.
    virtual bool OnCrossValidationEnd(size_t /*validationIndex*/, double /*averageError*/, size_t /*numberOfSamples*/,
                                      size_t /*numberOfMinibatches*/)
    {
        return true;
    }

protected:
    /// Returns the trainer that this session runs.
    TrainerPtr Trainer() const { return m_trainer; }

private:
    struct Score;
    struct Progress;

    void CheckSources() const;
    void ResumeIfPossible();
    bool TrainOneMinibatch();
    void RequireFiniteWeights() const;
    void Save(const std::wstring& number);
    void SaveAndExit();
    void FinishPeriods();
    bool CrossValidate(size_t index);
    Score Test(const TestConfig& test, size_t maxSamples);

    TrainerPtr m_trainer;
    MinibatchSourcePtr m_source;
    MinibatchSizeSchedule m_sizes;
    std::unordered_map<Variable, StreamInformation> m_streams;
    size_t m_maxSamples;
    CheckpointConfig m_checkpoints;
    CrossValidationConfig m_validation;
    TestConfig m_test;
    DistributedLearnerPtr m_distributed; // Null if the trainer works alone.
    std::unique_ptr<lockstep::TrainingLoop> m_loop;
    DeviceDescriptor m_device = DeviceDescriptor::CPUDevice();
    size_t m_dueValidation = SIZE_MAX; // The index of a cross-validation that is to follow the checkpoint.
    size_t m_dueCheckpoint = SIZE_MAX; // The index of a checkpoint that is to follow the next step.
    std::unique_ptr<Progress> m_progress;
};

/// Creates a session that trains on `trainingSource`, feeding each input variable the stream that `inputVarToStream`
/// gives it. Training stops once the trainer has seen `maxNumTrainingSamples` samples; pass the largest size_t for no
/// limit. The progress writers get a summary every `progressFrequency` units. Call Train to start.
CNTK_API TrainingSessionPtr CreateTrainingSession(
    const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
    const MinibatchSizeSchedule& minibatchSizeSchedule,
    const std::unordered_map<Variable, StreamInformation>& inputVarToStream, size_t maxNumTrainingSamples,
    size_t progressFrequency, DataUnit progressFrequencyUnit, const CheckpointConfig& checkpointing = {L""},
    const CrossValidationConfig& crossValidation = {nullptr}, const TestConfig& test = {nullptr});
} // namespace CNTK
