#include "Readers/JoinedFile.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Readers/IndexCache.h"
#include "Readers/KeyFinder.h"

#include <map>

namespace lockstep
{
namespace
{
class JoinedChunk final : public Chunk
{
public:
    JoinedChunk(const DataFile& first, size_t index, KeyFinder& second, std::span<const StreamFormat> streams)
        : m_own(first.Load(index)), m_ownStreams(first.streams.size())
    {
        std::vector<uint32_t> joined(streams.size());
        for (uint32_t own = 0; own < first.chunks[index].sequences; ++own)
        {
            const uint64_t key = m_own->KeyOf(own, first.chunks[index].leastKey);
            const std::optional<Match> match = Find(second, key, own);
            if (!match)
            {
                firstUnmatched = firstUnmatched.value_or(key);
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

    void Read(size_t sequence, const Draw& draw, std::span<StreamSamples> streams) const override
    {
        const Match& match = m_matches[sequence];
        m_own->Read(match.own, draw, streams.first(m_ownStreams));
        match.chunk->Read(match.other, draw, streams.subspan(m_ownStreams));
    }

    void Anticipate(size_t sequence) const override
    {
        const Match& match = m_matches[sequence];
        m_own->Anticipate(match.own);
        match.chunk->Anticipate(match.other);
    }

    ChunkSummary summary;
    std::optional<uint64_t> firstUnmatched;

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
        : m_first(std::move(first)), m_second(std::move(second)), m_finder(std::make_unique<KeyFinder>(*m_second))
    {
        path = m_first->path;
        JoinStreams();
        faults = m_first->faults + m_second->faults;
        decodesEachTime = m_first->decodesEachTime || m_second->decodesEachTime;
        if (!m_first->fingerprint.empty() && !m_second->fingerprint.empty())
            fingerprint = m_first->fingerprint + " with " + m_second->fingerprint;

        std::string settings = "join 1";
        for (const StreamFormat& stream : streams)
            settings += " |" + ToUtf8(stream.name);
        const bool isPlain =
            std::ranges::all_of(m_first->chunks, [&](const auto& chunk) { return StaysAsItIs(chunk); });
        const StoredIndex index =
            CachedIndex(path, settings, isPlain ? "" : fingerprint, [&] { return Match(options); });
        for (std::span<const uint64_t> numbers = index.numbers; !numbers.empty();)
        {
            m_firstChunks.push_back(TakeNumber(numbers));
            chunks.push_back(ChunkSummary::TakeFrom(numbers));
        }
    }

    std::shared_ptr<const Chunk> Load(size_t chunk) const override
    {
        auto joined = std::make_shared<JoinedChunk>(*m_first, m_firstChunks[chunk], *m_finder, streams);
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
        for (const StreamFormat& stream : m_second->streams)
        {
            if (std::ranges::count(streams, stream.name, &StreamFormat::name) != 0)
                ThrowInvalidArgument("{}: stream '{}' comes from an earlier file too", m_second->path,
                                     ToUtf8(stream.name));
            streams.push_back(stream);
        }
        if (std::ranges::count(streams, true, &StreamFormat::definesSize) > 1)
            ThrowInvalidArgument("{}: at most one stream of all the files defines the minibatch size", m_second->path);
    }

    // As when files are matched line by line, which then needs no pass over them.
    bool StaysAsItIs(const ChunkSummary& chunk) const
    {
        return chunk.steps == chunk.sequences && m_finder->HasPlainRun(chunk.leastKey, chunk.greatestKey);
    }

    // The numbers are, for each chunk that is left, its index in the first file and its summary.
    StoredIndex Match(const OpenOptions& options) const
    {
        IndexProgress progress(path + " with " + m_second->path, m_first->chunks.size(), options.showsProgress);
        StoredIndex index;
        size_t unmatched = 0;
        std::optional<uint64_t> firstUnmatched;
        std::unique_ptr<JoinedChunk> joined; // It holds the second file's chunks for the next.
        for (size_t chunk = 0; chunk < m_first->chunks.size(); progress.Reach(++chunk))
        {
            ChunkSummary summary = m_first->chunks[chunk];
            if (!StaysAsItIs(summary))
            {
                joined = std::make_unique<JoinedChunk>(*m_first, chunk, *m_finder, streams);
                unmatched += summary.sequences - joined->summary.sequences;
                firstUnmatched = firstUnmatched ? firstUnmatched : joined->firstUnmatched;
                summary = joined->summary;
            }
            if (summary.sequences == 0)
                continue;
            index.numbers.push_back(chunk);
            summary.AppendTo(index.numbers);
        }
        if (index.numbers.empty())
            ThrowRuntimeError("{} has none of the sequence ids of {}", m_second->path, path);
        if (firstUnmatched)
            index.warnings.push_back(fmt::format("{} lacks {} sequences of {}, which are left out; the first is {}",
                                                 m_second->path, unmatched, path, *firstUnmatched));
        return index;
    }

    std::unique_ptr<DataFile> m_first;
    std::unique_ptr<DataFile> m_second;
    std::unique_ptr<KeyFinder> m_finder;
    std::vector<size_t> m_firstChunks;
};
} // namespace

std::unique_ptr<DataFile> JoinFiles(std::unique_ptr<DataFile> first, std::unique_ptr<DataFile> second,
                                    const OpenOptions& options)
{
    return std::make_unique<JoinedFile>(std::move(first), std::move(second), options);
}
} // namespace lockstep
