// Sums buckets of gradients over the ranks: whole or only each rank's slices, and as they are or as bfloat16.
#pragma once

#include "Training/Shards.h"

namespace lockstep
{
class GradientExchange
{
public:
    explicit GradientExchange(bool compresses) : m_compresses(compresses) {}

    size_t BucketsSent() const { return m_bucketsSent; }

    /// Starts the sum of the first bucket that is not under way. Without `shards`, every rank gets all of it.
    void SendNextBucket(const GradientBuckets& gradients, const Shards* shards, Reducer& reducer,
                        const Patience& patience);

    /// Waits for every sum that the reducer has started.
    void Finish(const GradientBuckets& gradients, const Shards* shards, Reducer& reducer, const Patience& patience);

private:
    bool m_compresses;
    std::vector<Workspace> m_compressed; // For each bucket.
    size_t m_bucketsSent = 0;
};
} // namespace lockstep
