// Sums gradients over the ranks, and has every rank make the same update.
#pragma once

#include "Training/GradientExchange.h"
#include "Training/TeamLearner.h"

namespace lockstep
{
class RuleLearner;

class DataParallelLearner final : public TeamLearner
{
public:
    DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                        size_t distributeAfterSamples, const CNTK::DataParallelOptions& options);

    using DistributedLearner::Update;
    bool Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch) override;
    std::vector<compiler::Bucket> PlanBuckets(std::span<const compiler::Gradient> gradients) override;

    bool SharesStatistics() const override { return m_options.synchronizeBatchNormalization; }

    /// Whether a bucket can travel as soon as it is complete. Averaging by workers needs the counts first.
    bool CanSendEarly() const
    {
        return m_team.HasPeers() && !IsWarmingUp() && m_options.averaging == CNTK::GradientAveraging::BySamples;
    }

    /// Starts to sum the first bucket that is not under way yet. The next Update finishes it.
    void SendNextBucket(const GradientBuckets& gradients);

    /// Takes back the buckets that were sent, if no Update is going to.
    void AbandonStep(const GradientBuckets& gradients) noexcept;

private:
    std::string DescribeMethod() const override;
    Reducer& ReducerOf(const GradientBuckets& gradients) const
    {
        return m_team.In(Step()).ReducerOf(gradients.Device());
    }
    void Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);
    bool UpdateShare(const GradientMap& sums, const CNTK::MinibatchInfo& minibatch);

    CNTK::DataParallelOptions m_options;
    GradientExchange m_exchange;
    RuleLearner* m_sharded = nullptr; // The local learner, if the update is sharded.
    std::shared_ptr<Shards> m_shards;
};
} // namespace lockstep
