// Lets every rank train alone on its part of a block of samples, and then merges their changes.
#pragma once

#include "Distributed/BlockFilter.h"
#include "Distributed/MergeCoordinator.h"
#include "Distributed/Reducers/SynchronousReducer.h"

namespace lockstep
{
struct BlockSettings
{
    size_t samples;
    std::optional<double> timeConstant; ///< By default, that of a momentum of 1 - 1 / ranks for a block.
    bool isNesterov;
    bool resetsLocalMomentum;
    double rate;
};

/// Between meetings, the count of samples is the last agreed one plus this rank's own since.
class BlockMomentumLearner final : public TeamLearner, public MergeCoordinator::Member
{
public:
    BlockMomentumLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                         size_t distributeAfterSamples, const BlockSettings& settings);
    ~BlockMomentumLearner() override;

    using DistributedLearner::Update;
    bool Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch) override;
    size_t MinibatchSizeScaleFactor() override { return m_group.Size(); }
    void DoAggregateMetricsIfNeeded(NDArrayViewPtr& loss, NDArrayViewPtr& metric) override;

    size_t Step() const override { return m_own.minibatches + 1; }
    bool StepsApart() const override { return true; }
    void OnSynchronized() override;
    void EndData() override;

    // These are in BlockMomentumCheckpoint.cpp.
    void CatchUp() override;
    CNTK::Dictionary CreateCheckpoint() override;
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;
    std::function<void()> PrepareUndo() override;

private:
    /// What a rank counts for itself.
    struct Counts
    {
        size_t agreed = 0; ///< The samples of all ranks at the last sum, and those of the warm-up since.
        size_t unsummed = 0;
        size_t shown = 0; ///< TotalNumberOfSamplesSeen, as it travels.
        size_t inBlock = 0;
        size_t sinceSummary = 0;
        size_t minibatches = 0;
        size_t sweeps = 0;
        size_t nonFiniteFindings = 0;
    };

    std::string DescribeMethod() const override;
    void Join();
    void Merge() override;
    void LevelCounts() override;

    bool Advance(GradientMap& gradientValues, const CNTK::MinibatchInfo& minibatch);
    void TakeLocalStep(GradientMap& gradients, const CNTK::MinibatchInfo& minibatch);

    /// Every rank's.
    std::vector<Counts> GatherCounts();

    /// Brings all ranks to the true count of samples. Returns the sums of `inBlock` and `sinceSummary`.
    Counts SumCounts();

    BlockSettings m_settings;
    double m_timeConstant;
    std::shared_ptr<MergeCoordinator> m_meetings;
    BlockFilter m_filter;
    Counts m_own;
    size_t m_emptySteps = 0;
    size_t m_reportedSamples = 0;
};
} // namespace lockstep
