#include "Training/LearnerAdapter.h"

#include "Base/Errors.h"
#include "Distributed/Communicators/GroupOfCommunicator.h"
#include "Distributed/Reducers/LocalReducer.h"
#include "Execution/Vetting/Hooks.h"

namespace lockstep
{
namespace
{
CNTK::DistributedLearner* AsDistributed(CNTK::Learner* learner)
{
    return dynamic_cast<CNTK::DistributedLearner*>(learner);
}

// A learner that the program wrote does all of its work in Update, which the step calls in place of Apply. A
// distributed one is called even without samples, because it takes part in the other ranks' sums.
class UserLearnerOptimizer final : public Optimizer
{
public:
    explicit UserLearnerOptimizer(CNTK::Learner& learner) : m_learner(learner), m_distributed(AsDistributed(&learner))
    {
    }

    bool Transform(Gradients& sums, const CNTK::MinibatchInfo& minibatch, WeightPartition& /*partition*/) override
    {
        if (!m_distributed && minibatch.IsEmpty())
            return false;
        sums.MakeAllDense();
        return true;
    }

    bool Apply(Gradients& sums, CNTK::MinibatchInfo& minibatch, WeightPartition& /*partition*/,
               const NonFiniteMarks& /*marks*/) override
    {
        if (vetting::IsOn)
            vetting::BeforeUpdate(m_learner, sums.AsMap(), minibatch.numberOfSamples);
        return m_distributed ? m_distributed->Update(sums.AsMap(), minibatch)
                             : m_learner.Update(sums.AsMap(), minibatch.numberOfSamples, minibatch.atEndOfSweep);
    }

    std::string Description() const override
    {
        return fmt::format("a learner of its own with the rate {}\n", m_learner.LearningRate());
    }

    CNTK::Dictionary Checkpoint(Values /*values*/) override { return m_learner.CreateCheckpoint(); }
    CurrentSettings Settings() const override { return {.rate = m_learner.LearningRate()}; }
    bool IsProgramsOwn() const override { return true; }

private:
    CNTK::Learner& m_learner;
    CNTK::DistributedLearner* m_distributed;
};

// The library's local learners implement Optimizer themselves. The pointer to such a learner must not own it, because
// the learner may own the context that holds the pointer.
std::shared_ptr<Optimizer> OptimizerOf(CNTK::Learner& learner)
{
    if (auto* builtIn = dynamic_cast<Optimizer*>(&learner))
        return {std::shared_ptr<void>(), builtIn};
    return std::make_shared<UserLearnerOptimizer>(learner);
}
} // namespace

PendingUpdate& LearnerAdapter::Of(CNTK::Learner& learner)
{
    // A copy of a program's own learner starts with the original's pointer, and needs a state of its own.
    if (learner.m_pending && &learner.m_pending->GetUpdater().Context().learner == &learner)
        return *learner.m_pending;
    return Make(learner, learner, [](ReducerContext& context) { return std::make_unique<LocalReducer>(context); });
}

PendingUpdate& LearnerAdapter::Make(CNTK::Learner& learner, CNTK::Learner& local,
                                    const Updater::MakeReducer& makeReducer)
{
    CNTK::DistributedLearner* const distributed = AsDistributed(&learner);
    const bool isBuiltIn = distributed && &local != &learner;
    const auto makeContext = [&] {
        return ReducerContext{.learner = learner,
                              .distributed = distributed,
                              .localLearner = local,
                              .optimizer = OptimizerOf(local),
                              .samples = learner.m_sampleCount,
                              .minibatches = learner.m_minibatchCount,
                              .sweeps = learner.m_sweepCount,
                              .writers = learner.m_progressWriters,
                              .group = ProcessGroupOf(isBuiltIn ? distributed->GetCommunicator() : nullptr),
                              .warmUpSamples = isBuiltIn ? distributed->ParallelizationAfter() : 0,
                              .check = {learner.Parameters(), distributed && !isBuiltIn}};
    };
    return *(learner.m_pending = std::make_shared<PendingUpdate>(makeContext, makeReducer));
}
} // namespace lockstep

CNTK::DistributedLearner::DistributedLearner(DistributedCommunicatorPtr communicator, LearnerPtr learner,
                                             size_t distributeAfterSamples)
    : Learner(learner ? learner->Parameters() : std::vector<Parameter>(),
              learner ? learner->GetLearningRateSchedule() : 0.0),
      m_learner(std::move(learner)), m_communicator(std::move(communicator)),
      m_distributeAfterSamples(distributeAfterSamples)
{
    if (!m_learner || !m_communicator)
        lockstep::ThrowInvalidArgument("a distributed learner needs a learner and a communicator, but one is null");
    if (lockstep::AsDistributed(m_learner.get()))
        lockstep::ThrowInvalidArgument(
            "the learner is already distributed: wrapping it again would sum the gradients twice");
}
