// Checks a learner's checkpoint by a resume. The two halves need two learners, which may be in different processes.
#pragma once

#include "Execution/Vetting/Findings.h"

namespace lockstep::vetting
{
/// Makes updates, saves a checkpoint, makes more updates, and returns a record of that. The updates use variations of
/// `gradients`, which are sums over `samples` samples. A gradient that is missing or zero is made up. Afterwards the
/// parameters have their old values, and the learner has been asked to restore its old state.
Dictionary RecordLearner(CNTK::Learner& learner, const std::unordered_map<CNTK::Parameter, NDArrayViewPtr>& gradients,
                         size_t samples);

/// Gives a new learner the record's checkpoint, and compares its updates with the recorded ones. It tidies up as
/// RecordLearner does.
Finding ResumeLearner(CNTK::Learner& learner, const Dictionary& record);
} // namespace lockstep::vetting
