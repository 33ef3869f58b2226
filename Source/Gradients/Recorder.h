// Writes down each update for `lockstep check`, if LOCKSTEP_RECORD names a folder.
//
// Update U of rank R, counted from 0, is a Dictionary in the file "R-U". It has the version, the worker count, the
// learner's step, the rank's own samples, whether the learner is warming up, and for each parameter its name, uid and
// hashes of its gradient and of its new weights. Rank 0 adds the gradients and weights themselves. At the first update
// beyond LOCKSTEP_RECORD_STEPS or LOCKSTEP_RECORD_BYTES, a rank makes the empty file "R-more" instead.
//
// If LOCKSTEP_RECORD_FOLLOW names the folder of an earlier run, each update ends by taking over that run's weights.
// Otherwise a ReLU that rounding has tipped over would soon make two sound runs as different as two faulty ones.
#pragma once

#include "Base/Profile/Span.h"
#include "Gradients/GradientBuckets.h"
#include "Lockstep/Learners.h"

namespace lockstep
{
bool IsRecording();

/// Whether updates are recorded and this thread is in none. An Update can then call itself through RecordUpdate.
bool WouldOpenRecord();

bool RecordUpdate(CNTK::Learner& learner, const GradientMap& gradients, size_t samples,
                  const std::function<bool()>& update);

/// Calls `update`. If such calls are nested, as for a learner within a learner, they make one record: it has the
/// samples that the outermost is given, and the gradients of the innermost, by when they have been summed.
template <typename Update>
bool Recorded(CNTK::Learner& learner, const GradientMap& gradients, size_t samples, const Update& update)
{
    const Span span(Activity::Update, "update");
    return IsRecording() ? RecordUpdate(learner, gradients, samples, update) : update();
}

/// Only a record pays for a map of the buckets' views.
template <typename Update>
bool Recorded(CNTK::Learner& learner, GradientBuckets& gradients, size_t samples, const Update& update)
{
    GradientMap none;
    return Recorded(learner, IsRecording() ? gradients.Views() : none, samples, update);
}
} // namespace lockstep
