// What the library's own distributed learners share: their ranks, the first step, counting and CNTK's checkpoint
// layout.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Distributed/NonFiniteCheck.h"
#include "Lockstep/Distributed.h"

#include <optional>

namespace lockstep
{
class TeamLearner : public CNTK::DistributedLearner
{
public:
    CNTK::Dictionary CreateCheckpoint() override;
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;

    /// Before a restore: returns what undoes it. It changes nothing, whereas saving a checkpoint may.
    virtual std::function<void()> PrepareUndo();

    const ProcessGroup& Group() const { return m_group; }

    /// The update that comes next, from 1.
    virtual size_t Step() const { return m_minibatchCount + 1; }

    /// Lays out the buckets that its updates will use from now on. The gradients of `tables` could come as rows.
    virtual std::vector<compiler::Bucket> PlanBuckets(std::span<const compiler::Gradient> gradients,
                                                      std::span<const size_t> /*tables*/)
    {
        return compiler::CutIntoBuckets(gradients);
    }

    /// While it is, every rank trains on the whole minibatch.
    bool IsWarmingUp() const { return m_sampleCount < m_distributeAfterSamples; }

    /// Whether the ranks take their steps without each other, and so may take different numbers of them.
    virtual bool StepsApart() const { return false; }

    /// Whether its trainer's batch normalizations span the ranks.
    virtual bool SharesStatistics() const { return false; }

    /// After the update with a reader's last minibatch, which a program need not follow with an empty one.
    virtual void EndData() {}

    /// Makes the replicas and the counts equal, as a checkpoint does anyway. All ranks call it.
    virtual void CatchUp() {}

    /// What must be the same on all ranks, a line at a time.
    std::string Description() const;

    /// All ranks call it together, once they have compared their models and have rank 0's parameters.
    void NoteSynchronized()
    {
        m_number = m_group.collectives->NextLearnerId();
        OnSynchronized();
    }

protected:
    virtual void OnSynchronized() {}

    TeamLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner, size_t distributeAfterSamples);

    /// The first line of the description.
    virtual std::string DescribeMethod() const = 0;

    /// The first call compares the ranks' models and gives them rank 0's parameters, unless a trainer has.
    void Synchronize();

    /// The trainer's or, for a program that calls Update without one, the learner's own. It synchronizes.
    GradientBuckets& Gradients();

    /// Among the group's learners, from 1, once it is synchronized with peers.
    size_t Number() const { return m_number; }

    /// In place of a sum during the warm-up. Only if the ranks' gradients differ do they travel: all then get those of
    /// the first rank with samples, and its figures. It is in WarmUp.cpp.
    void ShareWarmUp(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);

    void ShareNoiseSeed();
    WaitContext Exchanging() const
    {
        return {m_group.timeout, "the gradient exchange of TrainMinibatch or Update", Step(), m_number};
    }

    /// Looks for non-finite numbers in this rank's own gradients, before anything is summed. SumFigures reports them.
    void Inspect(const GradientMap& gradients, const CNTK::MinibatchInfo& minibatch);
    void Inspect(const GradientBuckets& gradients, size_t firstBucket, const CNTK::MinibatchInfo& minibatch);

    /// Sums the ranks' counts into m_figures. They travel between the hosts, and never wait for a GPU.
    void SumFigures(const CNTK::MinibatchInfo& minibatch);

    /// Both sums in one meeting, for criteria that are on the CPU.
    void SumFiguresAndCriteria(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch);

    void StartToSumCriteria(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch);

    /// Once both sums are complete, replaces this rank's figures with them.
    void ReportSums(const GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch) const;

    void Count(const CNTK::MinibatchInfo& minibatch);

    /// Counts a minibatch of all ranks and, unless it is empty, gives it to the local learner.
    bool UpdateLocally(GradientMap& sums, const CNTK::MinibatchInfo& minibatch);

    struct Figures
    {
        double samples;
        double workersWithSamples;
        double sweepEnds;
        double workersWithData;
        double nonFiniteFindings;
    };

    ProcessGroup m_group;
    NonFiniteCheck m_watch;
    Figures m_figures{};
    bool m_hasSharedNoiseSeed = false;

private:
    Figures OwnFigures(const CNTK::MinibatchInfo& minibatch) const;
    void InspectWith(const CNTK::MinibatchInfo& minibatch, const auto& inspect);

    std::optional<GradientBuckets> m_ownGradients;
    bool m_isSynchronized = false;
    size_t m_number = 0;
    bool m_hasWarnedOfWarmUp = false;
};
} // namespace lockstep
