// Sums gradients over the ranks, and has every rank make the same update.
#pragma once

#include "Distributed/Reducers/AllReducer.h"
#include "Distributed/Reducers/SharedMemoryReducer.h"
#include "Distributed/Reducers/SynchronousReducer.h"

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
    std::vector<compiler::Bucket> PlanBuckets(std::span<const compiler::Gradient> gradients,
                                              std::span<const size_t> tables) override;

    /// Update with a trainer's gradients, some of which may be rows.
    bool UpdateFrom(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);

    bool SharesStatistics() const override { return m_options.synchronizeBatchNormalization; }

    /// Whether a bucket can travel as soon as it is complete. Averaging by workers needs the counts first, and in
    /// shared memory nothing travels.
    bool CanSendEarly() const
    {
        return m_group.HasPeers() && !IsWarmingUp() && !m_shared &&
               m_options.averaging == CNTK::GradientAveraging::BySamples;
    }

    /// Starts to sum the first bucket that is not under way yet. The next Update finishes it.
    void SendNextBucket(GradientBuckets& gradients);

    /// Takes back the buckets that were sent, if no Update is going to.
    void AbandonStep(const GradientBuckets& gradients) noexcept;

private:
    std::string DescribeMethod() const override;
    void OnSynchronized() override;

    /// All ranks call it together, before they write into `gradients`. It tries only once for each.
    void TryToShare(GradientBuckets& gradients);
    void WeighWorkersEqually(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch);
    void Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);
    bool UpdateInSharedMemory(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);
    bool UpdateByRule(GradientBuckets& gradients, const CNTK::MinibatchInfo& minibatch);

    CNTK::DataParallelOptions m_options;
    GradientExchange m_exchange;
    RuleLearner* m_rule; // The local learner, if it is one. No other says what it does to each weight by itself.
    std::shared_ptr<Shards> m_shards;
    std::unique_ptr<SharedUpdate> m_shared;
    const GradientBuckets* m_triedToShare = nullptr;
};
} // namespace lockstep
