// The data-parallel learner's usual reducer, which sums the buckets with collectives.
#pragma once

#include "Distributed/Reducers/RowExchange.h"
#include "Distributed/Reducers/SynchronousReducer.h"

namespace lockstep
{
/// A bucket is all-reduced or, for a sharded update, reduce-scattered. It travels as it is or as bfloat16. Of a table,
/// only the rows in use travel, if that is cheaper.
class AllReducer final : public SynchronousReducer
{
public:
    AllReducer(ReducerContext& context, const CNTK::DataParallelOptions& options);

    std::vector<compiler::Bucket> PlanBuckets(std::span<const compiler::Gradient> gradients,
                                              std::span<const size_t> tables) override;

    /// Returns a SharedMemoryReducer if the ranks can use one.
    std::unique_ptr<Reducer> Connect() override;

    bool CanOverlap() const override;
    void SendNextBucket() override;
    void AbandonBuckets() noexcept override;

private:
    StepCounts Sum(GradientBuckets& buckets, const CNTK::MinibatchInfo& minibatch) override;

    /// Waits for every reduction on the buckets' device, and expands what came back as bfloat16.
    void FinishBuckets();

    bool Compresses() const { return m_context.options.compression == CNTK::GradientCompression::BFloat16; }

    std::vector<Workspace> m_compressed; // One for each bucket.
    RowExchange m_rows;
    size_t m_bucketsSent = 0;
    bool m_hasTriedSharedMemory = false;
};
} // namespace lockstep
