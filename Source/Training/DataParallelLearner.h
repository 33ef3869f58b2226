// Sums gradients over the ranks, and has every rank make the same update.
#pragma once

#include "Training/TeamLearner.h"

namespace lockstep
{
class DataParallelLearner final : public TeamLearner
{
public:
    DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                        size_t distributeAfterSamples, const CNTK::DataParallelOptions& options);

    using DistributedLearner::Update;
    bool Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch) override;

    /// Whether a bucket can travel as soon as it is complete. Averaging by workers needs the counts first.
    bool CanSendEarly() const
    {
        return m_team.HasPeers() && !IsWarmingUp() && m_averaging == CNTK::GradientAveraging::BySamples;
    }

    /// Starts to sum the first bucket that is not under way yet. The next Update finishes it.
    void SendNextBucket(const GradientBuckets& gradients);

private:
    std::string DescribeMethod() const override;
    void Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);

    CNTK::GradientAveraging m_averaging;
    size_t m_bucketsSent = 0;
};
} // namespace lockstep
