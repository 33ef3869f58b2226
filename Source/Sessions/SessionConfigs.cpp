// The settings of a training session, and the function that makes one.
#include "Base/Errors.h"
#include "Lockstep/TrainingSession.h"

namespace CNTK
{
CheckpointConfig::CheckpointConfig(const std::wstring& checkPointFileName, size_t checkpointFrequency,
                                   DataUnit checkpointFrequencyUnit, bool restoreFromCheckpointIfExists,
                                   bool preserveAllCheckpoints)
    : m_fileName(checkPointFileName), m_frequency(checkPointFileName.empty() ? 0 : checkpointFrequency),
      m_frequencyUnit(checkpointFrequencyUnit), m_restore(restoreFromCheckpointIfExists),
      m_preserveAll(preserveAllCheckpoints)
{
    if (m_fileName.empty() && (preserveAllCheckpoints || (checkpointFrequency != 0 && checkpointFrequency != SIZE_MAX)))
        lockstep::ThrowInvalidArgument("CheckpointConfig: checkpoints were asked for, but the file name is empty");
}

CrossValidationConfig::CrossValidationConfig(const MinibatchSourcePtr& crossValidationSource,
                                             const MinibatchSizeSchedule& crossValidationSchedule,
                                             size_t crossValidationFrequency, DataUnit crossValidationFrequencyUnit,
                                             size_t maxSamples,
                                             const std::unordered_map<Variable, StreamInformation>& inputVarToStream)
    : m_source(crossValidationSource), m_sizes(crossValidationSchedule), m_frequency(crossValidationFrequency),
      m_frequencyUnit(crossValidationFrequencyUnit), m_maxSamples(maxSamples), m_streams(inputVarToStream)
{
}

TestConfig::TestConfig(const MinibatchSourcePtr& source, const MinibatchSizeSchedule& schedule,
                       const std::unordered_map<Variable, StreamInformation>& inputVarToStream)
    : m_source(source), m_sizes(schedule), m_streams(inputVarToStream)
{
}

TrainingSessionPtr CreateTrainingSession(const TrainerPtr& trainer, const MinibatchSourcePtr& trainingSource,
                                         const MinibatchSizeSchedule& minibatchSizeSchedule,
                                         const std::unordered_map<Variable, StreamInformation>& inputVarToStream,
                                         size_t maxNumTrainingSamples, size_t progressFrequency,
                                         DataUnit progressFrequencyUnit, const CheckpointConfig& checkpointing,
                                         const CrossValidationConfig& crossValidation, const TestConfig& test)
{
    return std::make_shared<TrainingSession>(trainer, trainingSource, minibatchSizeSchedule, inputVarToStream,
                                             maxNumTrainingSamples, progressFrequency, progressFrequencyUnit,
                                             checkpointing, crossValidation, test);
}
} // namespace CNTK
