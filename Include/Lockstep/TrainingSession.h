// A whole training run: the loop, with checkpoints, progress, cross-validation and a final test.
#pragma once

#include "Lockstep/Trainer.h"

namespace CNTK
{
// In all three, a frequency of 0 means never, and the largest one means at the end only.
// An empty map of streams stands for that of the training source.

struct CNTK_API CheckpointConfig
{
    /// With `preserveAllCheckpoints`, each checkpoint's index is appended to the name. Without a name there are none.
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

struct CNTK_API CrossValidationConfig
{
    /// Without a source, only the session's callbacks are called.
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

struct CNTK_API TestConfig
{
    TestConfig(const MinibatchSourcePtr& source, const MinibatchSizeSchedule& schedule = MinibatchSizeSchedule(64),
               const std::unordered_map<Variable, StreamInformation>& inputVarToStream = {});

private:
    friend class TrainingSession;

    MinibatchSourcePtr m_source;
    MinibatchSizeSchedule m_sizes;
    std::unordered_map<Variable, StreamInformation> m_streams;
};

/// With a distributed learner every rank runs the session, which shares out each minibatch, those of tests too.
class CNTK_API TrainingSession
{
public:
    TrainingSession(const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
                    const MinibatchSizeSchedule& minibatchSizeSchedule,
                    const std::unordered_map<Variable, StreamInformation>& inputVarToStream,
                    size_t maxNumTrainingSamples, size_t progressFrequency, DataUnit progressFrequencyUnit,
                    const CheckpointConfig& checkpointing, const CrossValidationConfig& crossValidation,
                    const TestConfig& test);
    TrainingSession(const TrainingSession&) = delete;
    TrainingSession& operator=(const TrainingSession&) = delete;
    virtual ~TrainingSession();

    /// Resumes from the configured checkpoint if there is one, and trains until the source or the limit ends.
    void Train(const DeviceDescriptor& computeDevice);

    /// Restores the trainer and the source.
    void RestoreFromCheckpoint(const std::wstring& checkpointFileName);

    virtual size_t GetMinibatchSize() { return m_sizes[m_trainer->TotalNumberOfSamplesSeen()]; }

    // Those that return false stop the training.
    virtual void OnMinibatchStart() {}
    virtual bool OnMinibatchEnd() { return true; }
    virtual void OnCheckpointStart(size_t /*checkpointIndex*/) {}
    virtual void OnCheckpointEnd(size_t /*checkpointIndex*/) {}
    virtual void OnCrossValidationStart(size_t /*validationIndex*/) {}
    virtual bool OnCrossValidationEnd(size_t /*validationIndex*/, double /*averageError*/, size_t /*numberOfSamples*/,
                                      size_t /*numberOfMinibatches*/)
    {
        return true;
    }

protected:
    TrainerPtr Trainer() const { return m_trainer; }

private:
    struct PeriodicAction;
    struct Score;

    void CheckSources() const;
    void ResumeIfPossible();
    bool RunDueActions(const DeviceDescriptor& device);
    bool TrainOneMinibatch(bool isStopping, const DeviceDescriptor& device);
    void Save(const std::wstring& fileName);
    bool CrossValidate(size_t index, const DeviceDescriptor& device);
    Score Test(const TestConfig& test, size_t maxSamples, const DeviceDescriptor& device);

    TrainerPtr m_trainer;
    MinibatchSourcePtr m_source;
    MinibatchSizeSchedule m_sizes;
    std::unordered_map<Variable, StreamInformation> m_streams;
    size_t m_maxSamples;
    CheckpointConfig m_checkpoints;
    CrossValidationConfig m_validation;
    TestConfig m_test;
    DistributedLearnerPtr m_distributed; // Null if the trainer works alone.
    std::vector<PeriodicAction> m_actions;
    size_t m_dueValidation = SIZE_MAX; // The index of a cross-validation that is to follow the checkpoint.
    size_t m_dueCheckpoint = SIZE_MAX; // That of a checkpoint that is to follow the next step.
    std::wstring m_savedBeforeValidation;
};

CNTK_API TrainingSessionPtr CreateTrainingSession(
    const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
    const MinibatchSizeSchedule& minibatchSizeSchedule,
    const std::unordered_map<Variable, StreamInformation>& inputVarToStream, size_t maxNumTrainingSamples,
    size_t progressFrequency, DataUnit progressFrequencyUnit, const CheckpointConfig& checkpointing = {L""},
    const CrossValidationConfig& crossValidation = {nullptr}, const TestConfig& test = {nullptr});
} // namespace CNTK
