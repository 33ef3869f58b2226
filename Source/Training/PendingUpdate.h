// What a learner has been given by ComputeGradients since its last update.
#pragma once

#include "Distributed/NonFiniteCheck.h"
#include "Lockstep/Learners.h"
#include "Training/Replica.h"

namespace lockstep
{
class DataParallelLearner;
class RuleLearner;

class PendingUpdate
{
public:
    PendingUpdate(CNTK::Learner& learner, GradientBuckets gradients);

    /// Null if the learner is of another kind.
    DataParallelLearner* DataParallel() const { return m_dataParallel; }

    /// Registers a trainer that uses the learner.
    void Attach(const std::shared_ptr<Replica>& replica);

    size_t SampleCount() const { return m_totals.samples; }
    GradientBuckets& Sums() { return m_sums; }

    /// Where the next minibatch's gradients are to be written, before Commit.
    GradientBuckets& Destination();
    void Commit(Replica& from, const Totals& minibatch);

    /// Replica::Synchronize for every trainer.
    void Synchronize();

    /// The communication that must come before that of the gradients. Apply does it if nobody has.
    void Prepare();

    /// Hands everything to the learner, and starts afresh.
    bool Apply(CNTK::Learner& learner);

    /// Starts afresh without an update.
    void Discard();

private:
    struct Contributor
    {
        std::weak_ptr<Replica> replica;
        bool hasContributed;
    };

    void Inspect(const CNTK::Learner& learner);
    bool UpdateWith(CNTK::Learner& learner, Totals& totals);

    RuleLearner* m_rule; // These three are the learner, or null.
    TeamLearner* m_group;
    DataParallelLearner* m_dataParallel;
    bool m_isDistributed;
    GradientBuckets m_sums;
    std::optional<GradientBuckets> m_addend; // Only a program that accumulates pays for it.
    std::optional<NonFiniteCheck> m_watch;   // Unless the learner has its own.
    size_t m_steps = 0;
    Totals m_totals;
    std::vector<Contributor> m_contributors;
    bool m_isPrepared = false;
};
} // namespace lockstep
