// The base classes of learners.
#include "Base/Errors.h"
#include "Lockstep/Distributed.h"
#include "Training/PendingUpdate.h"

using namespace lockstep;

namespace CNTK
{
const std::wstring Learner::MinibatchSizeKey = L"MinibatchSize";
const size_t Learner::IgnoredMinibatchSize = LearningRateSchedule::IgnoredMinibatchSize;

Learner::Learner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                 const AdditionalLearningOptions& additionalOptions)
    : m_parameters(parameters), m_learningRateSchedule(learningRateSchedule), m_additionalOptions(additionalOptions)
{
}

Learner::~Learner() = default;

bool Learner::Update(size_t localSampleCount)
{
    if (!m_pending)
        ThrowLogicError("Update(count) needs a learner that was given to CreateTrainer: if this one is wrapped in a "
                        "distributed learner, update that");
    if (localSampleCount != m_pending->SampleCount())
        ThrowInvalidArgument(
            "Update was given {} samples, but ComputeGradients has seen {} on this rank since the last update: "
            "pass this rank's total, not that of all ranks",
            localSampleCount, m_pending->SampleCount());
    return m_pending->Apply(*this);
}

void Learner::RestoreFromCheckpoint(const Dictionary& /*checkpoint*/)
{
    ThrowLogicError("a Learner subclass must override CreateCheckpoint and RestoreFromCheckpoint to be restored");
}

size_t Learner::CurrentVersion() const
{
    ThrowLogicError("this learner does not override CurrentVersion");
}

void Learner::SetNeedToUpdateMasterParameter()
{
    ThrowLogicError("this learner keeps no master copy of its parameters");
}

void Learner::ResetLearningRate(const LearningRateSchedule& learningRateSchedule)
{
    LearningRateSchedule shifted = learningRateSchedule;
    const size_t now = shifted.IsSweepBased() ? m_sweepCount : m_sampleCount;
    shifted.m_schedule.clear();
    for (const auto& [end, value] : learningRateSchedule.m_schedule)
        shifted.m_schedule[now + end] = value;
    m_learningRateSchedule = shifted;
}

DistributedLearner::DistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner,
                                       size_t distributeAfterSamples)
    : Learner(learner ? learner->Parameters() : std::vector<Parameter>(),
              learner ? learner->GetLearningRateSchedule() : 0.0),
      m_learner(std::move(learner)), m_communicator(std::move(communicator)),
      m_distributeAfterSamples(distributeAfterSamples)
{
    if (!m_learner || !m_communicator)
        ThrowInvalidArgument("a distributed learner needs a learner and a communicator, but one is null");
    if (dynamic_cast<DistributedLearner*>(m_learner.get()))
        ThrowInvalidArgument("the learner is already distributed: wrapping it again would sum the gradients twice");
}
} // namespace CNTK
