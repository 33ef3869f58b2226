// Sums gradients over the ranks, and has every rank make the same update.
#pragma once

#include "Lockstep/Distributed.h"
#include "Training/Communicator.h"
#include "Training/GradientBuckets.h"

#include <optional>

namespace lockstep
{
class DataParallelLearner final : public CNTK::DistributedLearner
{
public:
    DataParallelLearner(CNTK::DistributedCommunicatorPtr communicator, CNTK::LearnerPtr learner,
                        size_t distributeAfterSamples, const CNTK::DataParallelOptions& options);

    using DistributedLearner::Update;
    bool Update(GradientMap& gradientValues, CNTK::MinibatchInfo& minibatch) override;

    CNTK::Dictionary CreateCheckpoint() override;
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;

    const Team& GetTeam() const { return m_team; }

    /// While it is, every rank trains on the whole minibatch.
    bool IsWarmingUp() const { return m_sampleCount < m_distributeAfterSamples; }

    /// What must be the same on all ranks, a line at a time.
    std::string Description() const;

    /// Whether a bucket can travel as soon as it is complete. Averaging by workers needs the counts first.
    bool CanSendEarly() const
    {
        return m_team.HasPeers() && !IsWarmingUp() && m_averaging == CNTK::GradientAveraging::BySamples;
    }

    /// Starts to sum the first bucket that is not under way yet. The next Update finishes it.
    void SendNextBucket(const GradientBuckets& gradients);

private:
    GradientBuckets& Gradients();
    void ShareNoiseSeed();
    Patience Exchanging() const { return m_team.For("the exchange of gradients"); }
    void Reduce(GradientBuckets& gradients, CNTK::MinibatchInfo& minibatch);

    Team m_team;
    CNTK::GradientAveraging m_averaging;
    std::optional<GradientBuckets> m_ownGradients; // For a program that calls Update without a trainer.
    size_t m_bucketsSent = 0;
    bool m_hasSharedNoiseSeed = false;

    struct Figures
    {
        double samples;
        double workersWithSamples;
        double sweepEnds;
        double workersWithData;
    };
    Figures m_figures{};
};
} // namespace lockstep
