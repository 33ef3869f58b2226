// The places at which the library meets an object that the user wrote. Under `lockstep commit` they check that object,
// in the runs that Protocol.h describes. Call these functions only if IsOn.
#pragma once

#include "Lockstep/Variable.h"

#include <unordered_map>
#include <vector>

namespace lockstep::vetting
{
extern const bool IsOn;

/// A user function is checked after its Backward, with the operands of its last Forward. Outside a graph, the library
/// does not see Backward, so both are called ahead of Forward.
void BeforeForward(const CNTK::Function& function, const std::vector<CNTK::ValuePtr>& operands);
void AfterBackward(CNTK::Function& function, const CNTK::DeviceDescriptor& device);

/// A trainer is about to give a learner of the user's these gradients.
void BeforeUpdate(CNTK::Learner& learner, const std::unordered_map<CNTK::Parameter, CNTK::NDArrayViewPtr>& gradients,
                  size_t samples);

/// A program without a trainer calls its learner by itself. So every learner is listed while it exists, and is checked
/// once Function::Backward has computed the gradients of its parameters, or else as NoStepsFile says.
void AddLearner(CNTK::Learner& learner);
void RemoveLearner(const CNTK::Learner& learner);
void AfterGradients(const std::unordered_map<CNTK::Variable, CNTK::ValuePtr>& gradients);

/// Every source is listed while it exists. It is checked at the end of the next step, when the program has finished
/// with its minibatch. A built-in source is checked only if it reads a UserFormat.
void AddSource(CNTK::MinibatchSource& source);
void SetUserFormat(const CNTK::MinibatchSource& source, const std::string& name);
void RemoveSource(const CNTK::MinibatchSource& source);

/// Every rank calls this before the first collective of a step.
void BeforeStep(const CNTK::DistributedLearner& learner);
void AfterStep(size_t samples);
} // namespace lockstep::vetting
