// The minibatch source over parsed chunks. Its whole state is a position in the sample order.
#pragma once

#include "Lockstep/MinibatchSource.h"
#include "Readers/Chunk.h"
#include "Readers/Prefetcher.h"
#include "Readers/SampleOrder.h"
#include "Readers/StoragePool.h"

namespace lockstep
{
class ChunkSource final : public CNTK::MinibatchSource
{
public:
    /// The id of a stream is its index in the chunks.
    ChunkSource(std::vector<CNTK::StreamInformation> streams, std::vector<Chunk> chunks,
                const CNTK::MinibatchSourceConfig& config);

    const std::unordered_set<CNTK::StreamInformation>& StreamInfos() override { return m_streamSet; }
    bool IsInfinite() override { return m_end == Endless; }
    CNTK::Dictionary GetCheckpointState() const override;
    void RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint) override;

    const std::unordered_map<CNTK::StreamInformation, CNTK::MinibatchData>& GetNextMinibatch(
        size_t minibatchSizeInSequences, size_t minibatchSizeInSamples, size_t numberOfWorkers, size_t workerRank,
        const CNTK::DeviceDescriptor& device) override;

private:
    using Minibatch = std::unordered_map<CNTK::StreamInformation, CNTK::MinibatchData>;

    static constexpr size_t Endless = SIZE_MAX / 2;

    struct Share
    {
        size_t begin;
        size_t end;
        size_t workers;
        size_t rank;

        bool operator==(const Share&) const = default;
    };

    Minibatch Assemble(const Share& share);
    CNTK::NDArrayViewPtr GatherDense(size_t stream, const CNTK::NDShape& shape);
    CNTK::NDArrayViewPtr GatherSparse(size_t stream, const CNTK::NDShape& shape) const;

    std::vector<CNTK::StreamInformation> m_streams;
    std::unordered_set<CNTK::StreamInformation> m_streamSet;
    std::vector<Chunk> m_chunks;
    SampleOrder m_order;
    size_t m_position = 0;
    size_t m_end;
    std::vector<SampleOrder::Sample> m_picked;
    std::vector<StoragePool> m_pools;
    Minibatch m_current;
    Prefetcher<Share, Minibatch> m_prefetcher;
};
} // namespace lockstep
