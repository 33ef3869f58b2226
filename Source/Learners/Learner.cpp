// The base class of all learners. Update(count) is in Training/TrainingStep.cpp, because it runs a training step.
#include "Base/Errors.h"
#include "Execution/Vetting/Hooks.h"
#include "Lockstep/Learners.h"

using namespace lockstep;

namespace CNTK
{
const std::wstring Learner::MinibatchSizeKey = L"MinibatchSize";
const size_t Learner::IgnoredMinibatchSize = LearningRateSchedule::IgnoredMinibatchSize;

Learner::Learner(const std::vector<Parameter>& parameters, const LearningRateSchedule& learningRateSchedule,
                 const AdditionalLearningOptions& additionalOptions)
    : m_parameters(parameters), m_learningRateSchedule(learningRateSchedule), m_additionalOptions(additionalOptions)
{
    if (vetting::IsOn)
        vetting::AddLearner(*this);
}

Learner::~Learner()
{
    if (vetting::IsOn)
        vetting::RemoveLearner(*this);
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
} // namespace CNTK
