// Sums buckets of gradients over the ranks: whole, only each rank's slices or only the rows in use, and as they are
// or as bfloat16.
#pragma once

#include "Distributed/Reducers/RowExchange.h"
#include "Distributed/Reducers/Shards.h"

namespace lockstep
{
class GradientExchange
{
public:
    explicit GradientExchange(bool compresses) : m_compresses(compresses) {}

    size_t BucketsSent() const { return m_bucketsSent; }

    /// Starts the sum of the first bucket that is not under way. Without `shards`, every rank gets all of it.
    /// For a table, it first waits for the others, to agree on the cheaper way.
    void SendNextBucket(GradientBuckets& gradients, const Shards* shards, const ProcessGroup& group,
                        const WaitContext& wait);

    /// Waits for every sum on the gradients' device.
    void Finish(const GradientBuckets& gradients, const Shards* shards, const ProcessGroup& group,
                const WaitContext& wait);

private:
    bool m_compresses;
    std::vector<Workspace> m_compressed; // For each bucket.
    RowExchange m_rows;
    size_t m_bucketsSent = 0;
};
} // namespace lockstep
