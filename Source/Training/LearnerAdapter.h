// Where the public Learner classes meet the training step. This is the only place that asks what class a learner has.
#pragma once

#include "Training/PendingUpdate.h"

namespace lockstep
{
struct LearnerAdapter
{
    /// Returns the learner's PendingUpdate, through which the training step works with it. If the learner has none yet,
    /// this makes one with a LocalReducer.
    static PendingUpdate& Of(CNTK::Learner& learner);

    /// Gives the learner a PendingUpdate with the reducer that `makeReducer` returns. One of the library's distributed
    /// learners passes the learner that it wraps as `local`. For any other learner, `local` is the learner itself.
    static PendingUpdate& Make(CNTK::Learner& learner, CNTK::Learner& local, const Updater::MakeReducer& makeReducer);
};
} // namespace lockstep
