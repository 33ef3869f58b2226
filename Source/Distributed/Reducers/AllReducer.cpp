#include "Distributed/Reducers/AllReducer.h"

#include "Backends/GradientKernels.h"

namespace lockstep
{
void GradientExchange::SendNextBucket(GradientBuckets& gradients, const Shards* shards, const ProcessGroup& group,
                                      const WaitContext& wait)
{
    const size_t index = m_bucketsSent++;
    const compiler::Bucket& bucket = gradients.Buckets()[index];
    if (const size_t table = bucket.members.front().gradient; bucket.isTable)
    {
        if (m_rows.TryToSum(gradients.RowsOf(table), bucket.size, m_compresses, group, gradients.Device(), wait))
            return;
        gradients.MakeDense(table);
    }

    DeviceCollectives& collectives = group.CollectivesFor(gradients.Device());
    std::byte* wire = gradients.BucketMemory(index);
    const ReduceType reduceType = m_compresses ? ReduceType::BFloat16 : ReduceTypeOf(bucket.element);
    if (m_compresses)
    {
        while (m_compressed.size() <= index)
            m_compressed.emplace_back(gradients.Device());
        GradientKernels::Of(gradients.Device())
            .Compress(bucket.element, bucket.size, wire, m_compressed[index].Reserve<uint16_t>(bucket.size));
        wire = m_compressed[index].Data();
    }
    if (!shards)
        return collectives.StartAllReduce(wire, bucket.size, reduceType, wait);
    for (const Shards::Segment& segment : shards->SegmentsOf(index))
        collectives.StartReduceScatter(wire + segment.elements.begin * SizeOf(reduceType), segment.elements.Size(),
                                       reduceType, wait);
}

void GradientExchange::Finish(const GradientBuckets& gradients, const Shards* shards, const ProcessGroup& group,
                              const WaitContext& wait)
{
    const size_t sent = std::exchange(m_bucketsSent, 0);
    group.CollectivesFor(gradients.Device()).FinishReductions(wait);
    for (size_t index = 0; m_compresses && index < sent; ++index)
    {
        const compiler::Bucket& bucket = gradients.Buckets()[index];
        if (gradients.RowsOf(bucket.members.front().gradient))
            continue;
        const auto expand = [&](Range elements) {
            GradientKernels::Of(gradients.Device())
                .Expand(bucket.element, elements.Size(),
                        reinterpret_cast<const uint16_t*>(m_compressed[index].Data()) + elements.begin,
                        gradients.BucketMemory(index) + elements.begin * DataTypeSize(bucket.element));
        };
        if (!shards)
            expand({0, bucket.size});
        else
            for (const Shards::Segment& segment : shards->SegmentsOf(index))
                expand(segment.slice);
    }
}
} // namespace lockstep
