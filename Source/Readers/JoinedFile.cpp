// Joins two data files by sequence id, so that they can be read as one.
#include "Readers/Formats.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Readers/IndexCache.h"
#include "Readers/KeyFinder.h"

#include <map>
#include <set>

namespace lockstep
{
namespace
{
// Consecutive sequences of one of the first file's chunks.
struct ChunkSlice
{
    size_t chunk;
    Range sequences;
};

// A slice of the first file, together with the chunks of the second file that hold the matching sequences.
class JoinedChunk final : public Chunk
{
public:
    JoinedChunk(const DataFile& first, const ChunkSlice& slice, std::shared_ptr<const Chunk> loaded, KeyFinder& second,
                std::span<const StreamFormat> streams)
        : m_own(std::move(loaded)), m_ownStreams(first.streams.size())
    {
        std::vector<uint32_t> joined(streams.size());
        for (auto own = static_cast<uint32_t>(slice.sequences.begin); own < slice.sequences.end; ++own)
        {
            const uint64_t key = m_own->KeyOf(own, first.chunks[slice.chunk].leastKey);
            const std::optional<Match> match = Find(second, key, own);
            if (!match)
            {
                if (!firstUnmatched)
                    firstUnmatched = m_own->KeyText(own).empty() ? std::to_string(key) : m_own->KeyText(own);
                continue;
            }
            for (size_t stream = 0; stream < joined.size(); ++stream)
                joined[stream] = stream < m_ownStreams ? m_own->LengthOf(own, stream, m_ownStreams)
                                                       : match->chunk->LengthOf(match->other, stream - m_ownStreams,
                                                                                joined.size() - m_ownStreams);
            summary.Add(key, joined, streams);
            m_matches.push_back(*match);
            keys.push_back(key);
            lengths.insert(lengths.end(), joined.begin(), joined.end());
        }
        if (summary.keysWithGaps == 0)
            keys = std::vector<uint64_t>();
        if (summary.steps == summary.sequences)
            lengths = std::vector<uint32_t>();
    }

    void Read(size_t sequence, const RngState& rngState, std::span<StreamSamples> streams) const override
    {
        const Match& match = m_matches[sequence];
        m_own->Read(match.own, rngState, streams.first(m_ownStreams));
        match.chunk->Read(match.other, rngState, streams.subspan(m_ownStreams));
    }

    void Prefetch(size_t sequence) const override
    {
        const Match& match = m_matches[sequence];
        m_own->Prefetch(match.own);
        match.chunk->Prefetch(match.other);
    }

    std::string KeyText(size_t sequence) const override { return m_own->KeyText(m_matches[sequence].own); }

    std::string Location(size_t sequence, size_t stream) const override
    {
        const Match& match = m_matches[sequence];
        return stream < m_ownStreams ? m_own->Location(match.own, stream)
                                     : match.chunk->Location(match.other, stream - m_ownStreams);
    }

    ChunkSummary summary;
    std::optional<std::string> firstUnmatched;

private:
    struct Match
    {
        const Chunk* chunk;
        uint32_t own;
        uint32_t other;
    };

    std::optional<Match> Find(KeyFinder& second, uint64_t key, uint32_t own)
    {
        const std::optional<size_t> chunk = second.ChunkFor(key);
        if (!chunk)
            return std::nullopt;
        std::shared_ptr<const KeyFinder::Part>& part = m_parts[*chunk];
        if (!part)
            part = second.PartAt(*chunk);
        const std::optional<uint32_t> other = part->Find(key);
        return other ? std::optional(Match{&part->Sequences(), own, *other}) : std::nullopt;
    }

    std::shared_ptr<const Chunk> m_own;
    size_t m_ownStreams;
    std::map<size_t, std::shared_ptr<const KeyFinder::Part>> m_parts;
    std::vector<Match> m_matches;
};

class JoinedFile final : public DataFile
{
public:
    JoinedFile(std::unique_ptr<DataFile> first, std::unique_ptr<DataFile> second, const OpenOptions& options)
        : m_first(std::move(first)), m_second(std::move(second)), m_finder(std::make_unique<KeyFinder>(*m_second)),
          m_held(m_first->chunks.size())
    {
        path = m_first->path;
        JoinStreams();
        faults = m_first->faults + m_second->faults;
        contentDigest = m_first->contentDigest + m_second->contentDigest;
        labelDigest = m_first->labelDigest + m_second->labelDigest;
        decodesEachTime = m_first->decodesEachTime || m_second->decodesEachTime;
        isWorthCaching = m_first->isWorthCaching && m_second->isWorthCaching;
        if (!m_first->fingerprint.empty() && !m_second->fingerprint.empty())
            fingerprint = m_first->fingerprint + " with " + m_second->fingerprint;

        std::string settings = "join 1";
        for (const StreamFormat& stream : streams)
            settings += " |" + ToUtf8(stream.name);
        const bool isPlain =
            std::ranges::all_of(m_first->chunks, [&](const auto& chunk) { return NeedsNoPass(chunk); });
        const StoredIndex index =
            CachedIndex(path, settings, isPlain ? "" : fingerprint, [&] { return Match(options); });
        for (std::span<const uint64_t> numbers = index.numbers; !numbers.empty();)
        {
            m_slices.push_back({TakeNumber(numbers), {TakeNumber(numbers), TakeNumber(numbers)}});
            chunks.push_back(ChunkSummary::TakeFrom(numbers));
        }
    }

    std::shared_ptr<const Chunk> Load(size_t chunk) const override
    {
        const std::shared_ptr<JoinedChunk> joined = Join(m_slices[chunk]);
        if (joined->summary != chunks[chunk])
            ThrowRuntimeError("{} or {} has changed since they were matched", path, m_second->path);
        return joined;
    }

    void RequireUnchanged() const override
    {
        m_first->RequireUnchanged();
        m_second->RequireUnchanged();
    }

private:
    void JoinStreams()
    {
        streams = m_first->streams;
        std::set<std::wstring> names;
        for (const StreamFormat& stream : streams)
            names.insert(stream.name);
        for (const StreamFormat& stream : m_second->streams)
        {
            if (!names.insert(stream.name).second)
                ThrowInvalidArgument("{}: stream '{}' comes from an earlier file too", m_second->path,
                                     ToUtf8(stream.name));
            streams.push_back(stream);
        }
        if (std::ranges::count(streams, true, &StreamFormat::definesSize) > 1)
            ThrowInvalidArgument("{}: at most one stream of all the files defines the minibatch size", m_second->path);
    }

    std::shared_ptr<const Chunk> LoadFirst(size_t chunk) const
    {
        const std::scoped_lock lock(m_mutex);
        std::shared_ptr<const Chunk> loaded = m_held[chunk].lock();
        if (!loaded)
            m_held[chunk] = loaded = m_first->Load(chunk);
        return loaded;
    }

    std::shared_ptr<JoinedChunk> Join(const ChunkSlice& slice) const
    {
        return std::make_shared<JoinedChunk>(*m_first, slice, LoadFirst(slice.chunk), *m_finder, streams);
    }

    // Returns the keys at which to cut a chunk of the first file. A chunk is cut only if it would keep more than two of
    // the second file's chunks in memory. This way the window limits the memory of both files.
    // It is not inlined, because GCC 12 then warns wrongly that the result is freed at an offset.
    [[gnu::noinline]] std::vector<uint64_t> CutsOf(const ChunkSummary& chunk) const
    {
        const std::vector<uint64_t> starts = m_finder->ChunkStartsWithin(chunk.leastKey, chunk.greatestKey);
        return starts.size() < 2 ? std::vector<uint64_t>() : starts;
    }

    std::vector<ChunkSlice> SlicesOf(size_t chunk) const
    {
        const ChunkSummary& whole = m_first->chunks[chunk];
        const std::vector<uint64_t> cuts = CutsOf(whole);
        const std::vector<uint64_t> keys =
            cuts.empty() || whole.keysWithGaps == 0 ? std::vector<uint64_t>() : LoadFirst(chunk)->keys;
        std::vector<ChunkSlice> slices{{chunk, {0, whole.sequences}}};
        if (!std::ranges::is_sorted(keys))
            return slices;
        for (const uint64_t key : cuts)
        {
            const size_t cut = keys.empty() ? key - whole.leastKey
                                            : static_cast<size_t>(std::ranges::lower_bound(keys, key) - keys.begin());
            if (cut == slices.back().sequences.begin)
                continue;
            slices.back().sequences.end = cut;
            slices.push_back({chunk, {cut, whole.sequences}});
        }
        return slices;
    }

    // Whether the summaries alone show that every sequence of the chunk has a match, so that the chunk need not be
    // scanned. This is the case when two files correspond line by line.
    bool NeedsNoPass(const ChunkSummary& chunk) const
    {
        return chunk.steps == chunk.sequences && m_finder->HasPlainRun(chunk.leastKey, chunk.greatestKey) &&
               (chunk.keysWithGaps == 0 || CutsOf(chunk).empty());
    }

    ChunkSummary SummaryWithoutPass(const ChunkSlice& slice) const
    {
        ChunkSummary summary = m_first->chunks[slice.chunk];
        if (slice.sequences.Size() == summary.sequences)
            return summary;
        summary.sequences = summary.steps = summary.size = slice.sequences.Size();
        summary.greatestKey = summary.lastKey = summary.leastKey + slice.sequences.end - 1;
        summary.leastKey += slice.sequences.begin;
        return summary;
    }

    // Builds the index of the join. Its numbers are each slice that has any matched sequence, followed by its summary.
    StoredIndex Match(const OpenOptions& options) const
    {
        IndexProgress progress(path + " with " + m_second->path, m_first->chunks.size(), options.showsProgress);
        StoredIndex index;
        size_t unmatched = 0;
        size_t matched = 0;
        std::optional<std::string> firstUnmatched;
        std::shared_ptr<JoinedChunk> joined; // Keeps both files' chunks loaded for the next slice.
        for (size_t chunk = 0; chunk < m_first->chunks.size(); progress.Reach(++chunk))
        {
            const bool needsPass = !NeedsNoPass(m_first->chunks[chunk]);
            for (const ChunkSlice& slice : SlicesOf(chunk))
            {
                if (needsPass)
                {
                    joined = Join(slice);
                    firstUnmatched = firstUnmatched ? firstUnmatched : joined->firstUnmatched;
                }
                const ChunkSummary summary = needsPass ? joined->summary : SummaryWithoutPass(slice);
                matched += summary.sequences;
                unmatched += slice.sequences.Size() - summary.sequences;
                if (summary.sequences == 0)
                    continue;
                index.numbers.insert(index.numbers.end(), {chunk, slice.sequences.begin, slice.sequences.end});
                summary.AppendTo(index.numbers);
            }
        }
        if (index.numbers.empty())
            ThrowRuntimeError("{} has none of the sequence ids of {}", m_second->path, path);
        if (firstUnmatched)
            index.warnings.push_back(fmt::format("{} lacks {} sequences of {}, which are left out; the first is {}",
                                                 m_second->path, unmatched, path, *firstUnmatched));
        size_t offered = 0;
        for (const ChunkSummary& chunk : m_second->chunks)
            offered += chunk.sequences;
        if (offered > matched)
            index.warnings.push_back(fmt::format("{} lacks {} sequences of {}, which are left out", path,
                                                 offered - matched, m_second->path));
        return index;
    }

    std::unique_ptr<DataFile> m_first;
    std::unique_ptr<DataFile> m_second;
    std::unique_ptr<KeyFinder> m_finder;
    std::vector<ChunkSlice> m_slices;
    mutable std::mutex m_mutex;
    mutable std::vector<std::weak_ptr<const Chunk>> m_held; // The first file's loaded chunks, shared by their slices.
};
} // namespace

std::unique_ptr<DataFile> JoinFiles(std::unique_ptr<DataFile> first, std::unique_ptr<DataFile> second,
                                    const OpenOptions& options)
{
    return std::make_unique<JoinedFile>(std::move(first), std::move(second), options);
}
} // namespace lockstep
