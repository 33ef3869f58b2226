#include "Readers/ChunkSource.h"

#include "Base/Errors.h"
#include "Tensor/Elements.h"
#include "Tensor/SampleOrigin.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// Far above real use. It stops a size such as SIZE_MAX from taking all memory on an endless source.
constexpr size_t LargestShare = size_t{1} << 28;

constexpr const wchar_t* PositionKey = L"minibatchSourcePosition";

std::vector<size_t> SizesOf(const std::vector<Chunk>& chunks)
{
    std::vector<size_t> sizes(chunks.size());
    std::ranges::transform(chunks, sizes.begin(), &Chunk::samples);
    return sizes;
}
} // namespace

ChunkSource::ChunkSource(std::vector<CNTK::StreamInformation> streams, std::vector<Chunk> chunks,
                         const CNTK::MinibatchSourceConfig& config)
    : m_streams(std::move(streams)), m_streamSet(m_streams.begin(), m_streams.end()), m_chunks(std::move(chunks)),
      m_order(SizesOf(m_chunks),
              {config.randomizationWindowInChunks, config.randomizationWindowInSamples, config.randomizationSeed}),
      m_end(config.maxSamples == FullDataSweep ? m_order.SweepSize() : std::min(config.maxSamples, Endless)),
      m_pools(m_streams.size()), m_prefetcher([this](const Share& share) { return Assemble(share); })
{
    if (config.maxSweeps < Endless / m_order.SweepSize())
        m_end = config.maxSweeps * m_order.SweepSize();
}

CNTK::Dictionary ChunkSource::GetCheckpointState() const
{
    CNTK::Dictionary state;
    state.Add(PositionKey, m_position);
    return state;
}

void ChunkSource::RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint)
{
    if (!checkpoint.Contains(PositionKey))
        ThrowInvalidArgument("this is not the state of a built-in minibatch source: it has no minibatchSourcePosition");
    m_position = checkpoint[PositionKey].Value<size_t>();
}

const ChunkSource::Minibatch& ChunkSource::GetNextMinibatch(size_t minibatchSizeInSequences,
                                                            size_t minibatchSizeInSamples, size_t numberOfWorkers,
                                                            size_t workerRank, const DeviceDescriptor& device)
{
    if (minibatchSizeInSequences != 0)
        ThrowNotSupportedYet("a minibatch size in sequences");
    if (minibatchSizeInSamples == 0)
        ThrowInvalidArgument("GetNextMinibatch: the minibatch size must be at least 1");
    if (workerRank >= numberOfWorkers)
        ThrowInvalidArgument("GetNextMinibatch: there is no rank {} among {} workers", workerRank, numberOfWorkers);

    const auto nextShare = [&] {
        return Share{m_position, m_position + std::min(minibatchSizeInSamples, m_end - m_position), numberOfWorkers,
                     workerRank};
    };
    m_current.clear();
    if (m_position >= m_end)
        return m_current;
    const Share share = nextShare();
    m_current = m_prefetcher.Get(share);
    for (auto& [stream, part] : m_current)
    {
        if (!part.data || part.data->Device() == device)
            continue;
        part.data = std::make_shared<CNTK::Value>(part.data->Data()->DeepClone(device));
        Access::Origin(*part.data) = Access::Origin(part);
    }
    m_position = share.end;
    if (m_position != m_end)
        m_prefetcher.Expect(nextShare());
    return m_current;
}

ChunkSource::Minibatch ChunkSource::Assemble(const Share& share)
{
    if ((share.end - share.begin) / share.workers > LargestShare)
        ThrowInvalidArgument("GetNextMinibatch: a worker's share may have at most {} samples", LargestShare);
    const auto origin = std::make_shared<SampleOrigin>(SampleOrigin{{share.begin, share.end}, {}});
    origin->positions.reserve((share.end - share.begin) / share.workers + 1);
    m_picked.clear();
    for (size_t position = share.begin; position < share.end; ++position)
    {
        if (position % share.workers != share.rank)
            continue;
        origin->positions.push_back(position);
        m_picked.push_back(m_order.At(position));
    }

    const bool sweepEnd = share.begin / m_order.SweepSize() != share.end / m_order.SweepSize();
    Minibatch minibatch;
    for (const CNTK::StreamInformation& stream : m_streams)
    {
        CNTK::MinibatchData& part = minibatch[stream] = {nullptr, m_picked.size(), sweepEnd};
        Access::Origin(part) = origin;
        if (m_picked.empty())
            continue;
        const NDShape shape = stream.m_sampleLayout.AppendShape({1, m_picked.size()});
        part.data = std::make_shared<CNTK::Value>(IsSparseStorageFormat(stream.m_storageFormat)
                                                      ? GatherSparse(stream.m_id, shape)
                                                      : GatherDense(stream.m_id, shape));
        Access::Origin(*part.data) = origin;
    }
    return minibatch;
}

NDArrayViewPtr ChunkSource::GatherDense(size_t stream, const NDShape& shape)
{
    auto view = Access::Make<NDArrayView>(DataType::Float, shape,
                                          m_pools[stream].Take(ByteSize(DataType::Float, shape)), size_t{0});
    auto* next = view->WritableDataBuffer<float>();
    for (const auto [chunk, index] : m_picked)
        next = std::copy_n(m_chunks[chunk].streams[stream].values.data() + index * shape[0], shape[0], next);
    return view;
}

NDArrayViewPtr ChunkSource::GatherSparse(size_t stream, const NDShape& shape) const
{
    std::vector<float> values;
    std::vector<int> indices;
    std::vector<int> starts{0};
    for (const auto [chunk, index] : m_picked)
    {
        const StreamSamples& samples = m_chunks[chunk].streams[stream];
        const Range entries{samples.starts[index], samples.starts[index + 1]};
        values.insert(values.end(), samples.values.data() + entries.begin, samples.values.data() + entries.end);
        indices.insert(indices.end(), samples.indices.data() + entries.begin, samples.indices.data() + entries.end);
        starts.push_back(static_cast<int>(values.size()));
    }
    return std::make_shared<NDArrayView>(DataType::Float, shape, starts.data(), indices.data(), values.data(),
                                         values.size(), DeviceDescriptor::CPUDevice());
}
} // namespace lockstep
