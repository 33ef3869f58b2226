// Stops a job in which the program has changed a rate, a schedule or a value of the model on some ranks only.
#pragma once

#include "Distributed/ProcessGroup.h"
#include "Distributed/Vote.h"
#include "Learners/Optimizer.h"

namespace lockstep
{
/// In every step, the ranks vote on their learner's settings and on how often each value has been written since the
/// last step. The values themselves are compared only after a write.
class ReplicaCheck
{
public:
    /// Starts to watch the learner's weights, which must be equal on all ranks.
    void WatchWeights(const std::vector<Parameter>& weights);

    /// Watches other parameters and constants, and the rates of dropout operators, in place of those of an earlier
    /// call. These values may differ between the ranks if every rank writes them, as with per-rank statistics.
    void WatchOthers(const std::vector<CNTK::Variable>& values, std::vector<CNTK::FunctionPtr> randomFunctions);

    struct Votes
    {
        Vote state;
        double ranksWithWrittenWeights = 0;
    };

    Votes Cast(const Optimizer& optimizer, size_t step) const;

    /// Takes the sums of the votes of all ranks, and throws on all ranks if their replicas differ.
    void Judge(const Votes& sums, const Optimizer& optimizer, bool hasSamples, const ProcessGroup& group);

    /// The writes between these two calls are those of a pass that stores the same values on all ranks. They are not
    /// counted, because they would hide a write that the program has made on some ranks only.
    void BeginSharedWrites();
    void EndSharedWrites();

    /// Accepts the writes of the update, if Judge has passed the step.
    void EndStep();

private:
    struct Watched
    {
        CNTK::Variable variable;
        NDArrayViewPtr value;
        size_t acceptedCount = 0;
        size_t writesBeforePass = 0;

        size_t Writes() const { return variable.CurrentValueTimeStamp() + value->WriteCount() - acceptedCount; }
    };

    void Add(const CNTK::Variable& variable);
    void CompareSettings(const CurrentSettings& settings, const ProcessGroup& group) const;
    void CompareWrittenValues(bool hasSamples, const ProcessGroup& group) const;

    // A program may write its weights on all ranks in every step, for example to clip them. Comparing them each time
    // would slow it down, so it has a budget of comparisons, which refills slowly.
    static constexpr size_t StepsPerComparison = 1000;
    static constexpr size_t FullBudget = 16 * StepsPerComparison;

    std::vector<Watched> m_watched; // The weights come first.
    size_t m_weightCount = 0;
    std::vector<CNTK::FunctionPtr> m_dropouts;
    size_t m_budget = FullBudget;
    bool m_hasPassed = false;
};
} // namespace lockstep
