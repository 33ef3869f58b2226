#include "Readers/ChunkSource.h"

#include "Base/Access.h"
#include "Base/Errors.h"
#include "Base/Profile/Span.h"
#include "Readers/Assembly.h"

namespace lockstep
{
namespace
{
constexpr const wchar_t* PositionKey = L"minibatchSourcePosition";
} // namespace

ChunkSource::ChunkSource(std::vector<CNTK::StreamInformation> streams, Corpus corpus,
                         const CNTK::MinibatchSourceConfig& config)
    : m_streams(std::move(streams)), m_streamSet(m_streams.begin(), m_streams.end()), m_corpus(std::move(corpus)),
      m_timeline(m_corpus, config), m_truncationLength(config.truncationLength), m_pools(m_streams.size()),
      m_prefetcher([this](const Job& job) { return Assemble(job.first, job.second); })
{
}

CNTK::Dictionary ChunkSource::GetCheckpointState() const
{
    CNTK::Dictionary state;
    state.Add(PositionKey, m_state.cursor.position);
    if (m_truncationLength != 0)
        m_state.slots.SaveTo(state);
    return state;
}

void ChunkSource::RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint)
{
    if (!checkpoint.Contains(PositionKey))
        ThrowInvalidArgument("this is not the state of a built-in minibatch source: it has no minibatchSourcePosition");
    m_prefetcher.Cancel(); // The timeline is its to use otherwise.
    const Cursor cursor = m_timeline.Seek(checkpoint[PositionKey].Value<size_t>());
    m_state = {cursor, m_truncationLength == 0 ? Slots() : Slots::RestoredFrom(checkpoint, m_corpus, cursor)};
}

const ChunkSource::Minibatch& ChunkSource::GetNextMinibatch(size_t minibatchSizeInSequences,
                                                            size_t minibatchSizeInSamples, size_t numberOfWorkers,
                                                            size_t workerRank, const DeviceDescriptor& device)
{
    const Span span(Activity::Reading, "GetNextMinibatch");
    if (minibatchSizeInSequences != 0)
        ThrowNotSupportedYet("a minibatch size in sequences");
    if (minibatchSizeInSamples == 0)
        ThrowInvalidArgument("GetNextMinibatch: the minibatch size must be at least 1");
    if (workerRank >= numberOfWorkers)
        ThrowInvalidArgument("GetNextMinibatch: there is no rank {} among {} workers", workerRank, numberOfWorkers);

    m_current.clear();
    if (IsEnd(m_state))
        return m_current;
    const ShareRequest request{minibatchSizeInSamples, numberOfWorkers, workerRank};
    auto [minibatch, next] = m_prefetcher.Get({m_state, request});
    for (auto& [stream, part] : minibatch)
    {
        if (!part.data || part.data->Device() == device)
            continue;
        part.data = std::make_shared<CNTK::Value>(part.data->Data()->DeepClone(device), part.data->Mask());
        Access::Origin(*part.data) = Access::Origin(part);
    }
    m_current = std::move(minibatch);
    m_state = std::move(next);
    if (!IsEnd(m_state))
        m_prefetcher.Expect({m_state, request});
    return m_current;
}

std::pair<ChunkSource::Minibatch, ChunkSource::State> ChunkSource::Assemble(State state, const ShareRequest& request)
{
    Share share = m_truncationLength == 0 ? DealSequences(m_timeline, state.cursor, request)
                                          : state.slots.Deal(m_timeline, state.cursor, request, m_truncationLength);
    share.origin.isLast = IsEnd(state);
    const auto origin = std::make_shared<const SampleOrigin>(std::move(share.origin));
    Minibatch minibatch;
    for (const CNTK::StreamInformation& stream : m_streams)
    {
        CNTK::MinibatchData& part = minibatch[stream] =
            AssembleStream(m_corpus, stream.m_id, share, m_pools[stream.m_id]);
        Access::Origin(part) = origin;
        if (part.data)
            Access::Origin(*part.data) = origin;
    }
    return {std::move(minibatch), std::move(state)};
}
} // namespace lockstep
