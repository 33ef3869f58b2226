#include "Readers/ChunkSource.h"

#include "Base/Digest.h"
#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Profile/Span.h"
#include "Base/Worker.h"
#include "Collectives/Job.h"
#include "Readers/Assembly.h"
#include "Readers/FileSequenceNames.h"
#include "Serialization/Entries.h"
#include "Tensor/Gpu.h"
#include "Values/Origins.h"

#include <bit>

namespace lockstep
{
namespace
{
constexpr const wchar_t* PositionKey = L"minibatchSourcePosition";

// This entry of a saved state says which data the position refers to. CNTK's states, and older ones, lack it.
constexpr Extension SavedData{L"lockstep_data", 1};

// This entry says that the position refers to the different files of several sites.
constexpr Extension SavedSites{L"lockstep_sites", 1};

std::shared_ptr<SourceIdentity> IdentityOf(const DataFile& file, const CNTK::MinibatchSourceConfig& config)
{
    auto identity = std::make_shared<SourceIdentity>();
    identity->path = file.path;
    identity->data = file.contentDigest;
    identity->order = config.truncationLength;
    if (config.randomizationWindowInChunks == 0 && config.randomizationWindowInSamples == 0)
        return identity;
    identity->order = Mix(identity->order, config.randomizationSeed);
    if (file.chunks.size() != 1 || config.randomizationWindowInSamples != 0)
        identity->order =
            Mix(Mix(identity->order, config.randomizationWindowInChunks), config.randomizationWindowInSamples);
    for (const ChunkSummary& chunk : file.chunks)
        identity->order = Mix(identity->order, chunk.sequences);
    return identity;
}

// Some values of the first sequence tell apart the sources that the content digest cannot, such as equal lists of
// different images.
uint64_t DigestOfShare(const Share& share, std::span<const StreamFormat> streams)
{
    uint64_t digest = share.origin.minibatch.end;
    if (share.pieces.empty())
        return digest;
    digest = Mix(Mix(digest, share.origin.positions.front()), share.pieces.size());
    const ParsedSequence& first = share.pieces.front().parsed;
    for (size_t stream = 0; stream < streams.size(); ++stream)
    {
        if (streams[stream].isSparse)
            continue;
        constexpr size_t valuesRead = 32;
        const size_t dimension = streams[stream].shape.TotalSize();
        const size_t start = first.block->SamplesOf(first.index, stream).begin * dimension;
        for (size_t i = 0; i < dimension; i += dimension / valuesRead + 1)
            digest = Mix(digest, std::bit_cast<uint32_t>(first.block->streams[stream].values[start + i]));
    }
    return digest;
}
} // namespace

ChunkSource::ChunkSource(std::unique_ptr<DataFile> file, const CNTK::MinibatchSourceConfig& config)
    : m_file(std::move(file)), m_identity(IdentityOf(*m_file, config)), m_truncationLength(config.truncationLength),
      m_maxErrors(config.maxErrors),
      m_isMultithreaded(config.isMultithreaded.IsInitialized() ? config.isMultithreaded.Get()
                                                               : m_file->decodesEachTime),
      m_traceLevel(config.traceLevel), m_limit{config.maxSamples, config.maxSweeps}, m_timeline(*m_file, config),
      m_decoder(m_timeline.GetWindow(), config.randomizationSeed), m_pools(m_file->streams.size()),
      m_prefetcher([this](const BatchRequest& batch) { return Assemble(batch); })
{
    m_identity->names = m_names = std::make_shared<FileSequenceNames>(m_file);
    for (const StreamFormat& stream : m_file->streams)
        m_streams.insert({stream.name, m_streams.size(),
                          stream.isSparse ? CNTK::StorageFormat::SparseCSC : CNTK::StorageFormat::Dense,
                          CNTK::DataType::Float, stream.shape, stream.definesSize});
    for (const CNTK::StreamInformation& stream : m_streams)
        m_streamsByName.emplace(stream.m_name, &stream);
}

const CNTK::StreamInformation* ChunkSource::IndexedStream(const std::wstring& streamName) const
{
    const auto found = m_streamsByName.find(streamName);
    return found == m_streamsByName.end() ? nullptr : found->second;
}

bool ChunkSource::IsEnd(const State& state) const
{
    return m_sites ? m_sites->IsEnd(state.place) : m_timeline.LeftAfter(state.cursor) == 0 && state.slots.IsEmpty();
}

size_t ChunkSource::PositionOf(const State& state) const
{
    return m_sites ? m_sites->PositionAt(state.place) : state.cursor.position;
}

bool ChunkSource::CompareWithSites()
{
    if (!std::exchange(m_mayDifferBySite, false))
        return m_sites != nullptr;
    const std::vector<SiteFile> files =
        GatherSiteFiles({m_identity->data, m_identity->order, m_file->labelDigest, m_timeline.Sweep(), Position()});
    RequireSameLabels(files, m_identity->path);
    const size_t rank = CurrentWorker().rank;
    const SiteData sites(files, rank, m_limit);
    if (sites.IsOneFile())
        return false;
    if (IsTruncated())
        ThrowNotSupportedYet(
            fmt::format("truncating the sequences of {}, which differs between the sites,", m_identity->path));
    m_prefetcher.Cancel();
    m_sites = std::make_unique<const SiteData>(sites);
    m_identity->data = sites.DataDigest();
    m_identity->order = sites.OrderDigest();
    MoveToPlace(sites.PlaceAt(std::ranges::max(files, {}, &SiteFile::position).position));
    const TraceScope trace(m_traceLevel);
    if (rank == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("the sites have different data in {}, so a sweep reads all of it: {}", m_identity->path,
                        sites.Description()));
    return true;
}

void ChunkSource::MoveToPlace(size_t place)
{
    m_state = {m_timeline.Seek(&Cursor::sequences, m_sites->OwnSequencesBefore(place)), {}, place};
}

CNTK::Dictionary ChunkSource::GetCheckpointState() const
{
    CNTK::Dictionary state;
    state.Add(PositionKey, Position());
    if (m_sites)
        SavedSites.AddTo(state);
    SavedData.AddTo(state).Add(L"digest", size_t{m_identity->data}, L"samples", SweepSize());
    if (m_truncationLength != 0)
        m_state.slots.SaveTo(state);
    return state;
}

// The start is the same position in any data.
void ChunkSource::RequireSameData(const CNTK::Dictionary& checkpoint) const
{
    const Dictionary* saved = SavedData.FindIn(checkpoint);
    if (!saved || Entry<size_t>(*saved, L"digest") == m_identity->data || Entry<size_t>(checkpoint, PositionKey) == 0 ||
        TextSetting("LOCKSTEP_RESUME_OTHER_DATA", "0") != "0")
        return;
    ThrowRuntimeError("the position was saved in other data: {} has {} samples, and differs from the {} samples that "
                      "were read then. Give the reader that data again, or start afresh under another name, or set "
                      "LOCKSTEP_RESUME_OTHER_DATA=1 to go on from the same position in this data",
                      m_identity->path, SweepSize(), Entry<size_t>(*saved, L"samples"));
}

void ChunkSource::RestoreFromCheckpoint(const CNTK::Dictionary& checkpoint)
{
    if (!checkpoint.Contains(PositionKey))
        ThrowInvalidArgument("this is not the state of a built-in minibatch source: it has no minibatchSourcePosition");
    if (SavedSites.FindIn(checkpoint))
        CompareWithSites();
    RequireSameData(checkpoint);
    if (m_sites)
        return Seek(checkpoint[PositionKey].Value<size_t>());
    m_prefetcher.Cancel(); // The prefetch thread must not use the timeline during the seek.
    MoveTo(m_timeline.Seek(checkpoint[PositionKey].Value<size_t>()), checkpoint);
}

// Moves to the cursor. With truncation, the open sequences are restored from `checkpoint` if it has any.
void ChunkSource::MoveTo(const Cursor& cursor, const CNTK::Dictionary& checkpoint)
{
    m_state = {cursor,
               m_truncationLength == 0 ? Slots() : Slots::RestoredFrom(checkpoint, m_timeline.GetWindow(), cursor)};
}

void ChunkSource::Seek(size_t position)
{
    if (position == Position() && m_truncationLength == 0)
        return; // The prefetched minibatch is still the right one.
    m_prefetcher.Cancel();
    m_sites ? MoveToPlace(m_sites->PlaceAt(position)) : MoveTo(m_timeline.Seek(position), {});
}

void ChunkSource::SkipSequences(size_t count)
{
    m_prefetcher.Cancel();
    if (m_sites)
        return MoveToPlace(m_state.place + std::min(count, SourceLimit::Endless));
    Cursor cursor = m_state.cursor;
    for (; count != 0 && m_timeline.LeftAfter(cursor) != 0; --count)
        cursor = m_timeline.After(cursor);
    MoveTo(cursor, {});
}

const ChunkSource::Minibatch& ChunkSource::GetNextMinibatch(size_t minibatchSizeInSequences,
                                                            size_t minibatchSizeInSamples, size_t numberOfWorkers,
                                                            size_t workerRank, const DeviceDescriptor& device)
{
    return Next({minibatchSizeInSamples, minibatchSizeInSequences, numberOfWorkers, workerRank}, device);
}

const ChunkSource::Minibatch& ChunkSource::GetDefaultShare(size_t minibatchSizeInSequences,
                                                           size_t minibatchSizeInSamples,
                                                           const DeviceDescriptor& device)
{
    return Next(
        {minibatchSizeInSamples, minibatchSizeInSequences, m_defaultWorkers, m_defaultRank, m_defaultWorkers > 1},
        device);
}

const ChunkSource::Minibatch& ChunkSource::Next(ShareRequest request, const DeviceDescriptor& device)
{
    const Span span(Activity::Reading, "GetNextMinibatch");
    if (request.size == 0 && request.sequences == 0)
        ThrowInvalidArgument("GetNextMinibatch: the minibatch size must be at least 1");
    if (request.rank >= request.workers)
        ThrowInvalidArgument("GetNextMinibatch: there is no rank {} among {} workers", request.rank, request.workers);

    if (m_mayDifferBySite && request.workers > 1 && request.workers == JoinJob().link->Size() &&
        request.rank == CurrentWorker().rank)
        CompareWithSites();
    if (m_sites && CurrentVirtualWorkers() > 1)
        ThrowNotSupportedYet(fmt::format("exact training on {}, which differs between the sites,", m_identity->path));
    if (m_sites && request.workers > 1 &&
        (request.workers != CurrentWorker().count || request.rank != CurrentWorker().rank))
        ThrowInvalidArgument("GetNextMinibatch: {} differs between the sites, so a rank can read only its own share",
                             m_identity->path);

    m_current.clear();
    if (IsEnd(m_state))
        return m_current;
    for (size_t* limit : {&request.size, &request.sequences})
        *limit = *limit == 0 ? SIZE_MAX : *limit;
    if (const size_t parts = CurrentVirtualWorkers(); parts > 1 && parts >= request.workers)
        request.parts = parts;
    const size_t threads = m_isMultithreaded ? CurrentWorker().Threads() : 1;
    auto [minibatch, next, faults] = m_prefetcher.Get({m_state, request, threads, device});
    ReportSkipped(faults);
    if (IsGpu(device))
        Gpu::Of(device).AwaitPrefetched();
    m_current = std::move(minibatch);
    m_state = std::move(next);
    if (!IsEnd(m_state))
        m_prefetcher.Expect({m_state, request, threads, device});
    return m_current;
}

// Counts the sequences that decoding has skipped against maxErrors, and warns about each of them once.
void ChunkSource::ReportSkipped(const std::vector<std::string>& faults)
{
    for (const std::string& fault : faults)
    {
        if (m_faults.contains(fault))
            continue;
        if (m_file->faults + m_faults.size() >= m_maxErrors)
            ThrowPastMaxErrors(fault, m_maxErrors);
        m_faults.insert(fault);
        const TraceScope trace(m_traceLevel);
        Log(CNTK::TraceLevel::Warning, fault + "; the sequence is left out");
    }
}

Share ChunkSource::Deal(State& state, const ShareRequest& request)
{
    if (m_sites)
        return m_sites->Deal(m_timeline, state.cursor, state.place, request);
    return m_truncationLength == 0 ? DealSequences(m_timeline, state.cursor, request)
                                   : state.slots.Deal(m_timeline, state.cursor, request, m_truncationLength);
}

ChunkSource::BatchResult ChunkSource::Assemble(const BatchRequest& batch)
{
    BatchResult result{{}, batch.state, {}};
    Share share;
    // With a single worker, the trainer would take an empty minibatch for the end of the data. So if every sequence was
    // faulty, another minibatch is dealt.
    do
    {
        const bool hasEndedSweep = share.sweepEnd;
        share = Deal(result.next, batch.request);
        share.sweepEnd = share.sweepEnd || hasEndedSweep;
        std::ranges::move(m_decoder.Decode(share, batch.threads), std::back_inserter(result.faults));
    } while (share.pieces.empty() && batch.request.workers == 1 && !IsEnd(result.next) &&
             result.faults.size() <= std::min(m_maxErrors, m_timeline.SequencesPerSweep()));

    share.origin.isLast = IsEnd(result.next);
    const size_t leftInSweep = SweepSize() - PositionOf(result.next) % SweepSize();
    share.origin.endsSweep = share.sweepEnd || share.origin.isLast || leftInSweep < batch.request.workers;
    share.origin.virtualWorkers = batch.request.parts;
    if (batch.request.parts != 0)
        for (const Piece& piece : share.pieces)
            ++share.origin.parts[piece.part].sequences;
    share.origin.sequences.reserve(share.pieces.size());
    for (const Piece& piece : share.pieces)
        share.origin.sequences.push_back(piece.sequence.index);
    share.origin.source = m_identity;
    share.origin.workers = batch.request.workers;
    share.origin.isDefaultShare = batch.request.isDefault;
    share.origin.shareDigest = DigestOfShare(share, m_file->streams);
    const auto origin = std::make_shared<const SampleOrigin>(std::move(share.origin));
    const Gpu::PrefetchScope prefetching;
    for (const CNTK::StreamInformation& stream : m_streams)
    {
        CNTK::MinibatchData& part = result.minibatch[stream] =
            AssembleStream(m_file->streams[stream.m_id], stream.m_id, share, m_pools[stream.m_id]);
        if (part.data && part.data->Device() != batch.device)
            part.data = std::make_shared<CNTK::Value>(part.data->Data()->DeepClone(batch.device), part.data->Mask());
        SetOrigin(part, origin);
    }
    return result;
}
} // namespace lockstep
