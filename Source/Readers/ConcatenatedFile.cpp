// Reads several data files as one, each after the other.
#include "Readers/Formats.h"

#include "Base/Digest.h"
#include "Base/Errors.h"
#include "Base/Text.h"

#include <fmt/ranges.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <utility>

namespace lockstep
{
namespace
{
struct MemberFile
{
    std::unique_ptr<DataFile> file;
    uint64_t keyOffset = 0;      // Sequences without ids are numbered through all the files.
    std::vector<size_t> streams; // For each of the file's streams, its index in the whole. Empty if they are in order.
    mutable std::atomic<bool> isUnchecked = false;
};

// The files that have been read since they were last checked for changes. Checking thousands after each minibatch would
// take longer than reading.
class UncheckedFiles
{
public:
    void Add(const MemberFile& member)
    {
        if (member.isUnchecked.load() || member.isUnchecked.exchange(true))
            return;
        const std::scoped_lock lock(m_mutex);
        m_members.push_back(&member);
    }

    void Check()
    {
        const std::scoped_lock lock(m_mutex);
        for (; !m_members.empty(); m_members.pop_back())
        {
            m_members.back()->isUnchecked = false;
            m_members.back()->file->RequireUnchanged();
        }
    }

private:
    std::mutex m_mutex;
    std::vector<const MemberFile*> m_members;
};

struct MemberChunk
{
    const MemberFile* member;
    size_t chunk;

    const ChunkSummary& Summary() const { return member->file->chunks[chunk]; }
};

class ConcatenatedChunk final : public Chunk
{
public:
    ConcatenatedChunk(std::span<const MemberChunk> pieces, const ChunkSummary& summary, UncheckedFiles& unchecked)
        : m_unchecked(unchecked)
    {
        size_t first = 0;
        for (const MemberChunk& piece : pieces)
        {
            const MemberFile& member = *piece.member;
            const Chunk& chunk = *m_loaded.emplace_back(Loaded{piece, member.file->Load(piece.chunk), first}).chunk;
            const size_t count = piece.Summary().sequences;
            const size_t streams = member.file->streams.size();
            for (size_t i = 0; i < count && summary.keysWithGaps != 0; ++i)
                keys.push_back(member.keyOffset + chunk.KeyOf(i, piece.Summary().leastKey));
            lengths.resize(summary.steps == summary.sequences ? 0 : (first + count) * streams);
            for (size_t i = 0; i < count && !lengths.empty(); ++i)
                for (size_t stream = 0; stream < streams; ++stream)
                    lengths[(first + i) * streams + (member.streams.empty() ? stream : member.streams[stream])] =
                        chunk.LengthOf(i, stream, streams);
            first += count;
        }
    }

    void Read(size_t sequence, const RngState& rngState, std::span<StreamSamples> streams) const override
    {
        const Loaded& loaded = Holding(sequence);
        const MemberFile& member = *loaded.piece.member;
        if (member.streams.empty())
            loaded.chunk->Read(sequence - loaded.first, rngState, streams);
        else
            ReadReordered(loaded, sequence, rngState, streams);
        m_unchecked.Add(member);
    }

    void Prefetch(size_t sequence) const override
    {
        const Loaded& loaded = Holding(sequence);
        loaded.chunk->Prefetch(sequence - loaded.first);
    }

    std::string KeyText(size_t sequence) const override
    {
        const Loaded& loaded = Holding(sequence);
        return loaded.chunk->KeyText(sequence - loaded.first);
    }

    std::string Location(size_t sequence, size_t stream) const override
    {
        const Loaded& loaded = Holding(sequence);
        const MemberFile& member = *loaded.piece.member;
        const size_t own = sequence - loaded.first;
        if (!member.streams.empty())
            stream = static_cast<size_t>(std::ranges::find(member.streams, stream) - member.streams.begin());
        if (member.keyOffset == 0 || !loaded.chunk->Location(own, stream).empty())
            return LocationOf(*member.file, *loaded.chunk, own, stream);
        return fmt::format("{} (its sequence {})", member.file->path,
                           loaded.chunk->KeyOf(own, loaded.piece.Summary().leastKey));
    }

private:
    struct Loaded
    {
        MemberChunk piece;
        std::shared_ptr<const Chunk> chunk;
        size_t first; // The index of its first sequence in the whole chunk.
    };

    const Loaded& Holding(size_t sequence) const
    {
        return *std::prev(std::ranges::upper_bound(m_loaded, sequence, {}, &Loaded::first));
    }

    static void ReadReordered(const Loaded& loaded, size_t sequence, const RngState& rngState,
                              std::span<StreamSamples> streams)
    {
        std::vector<StreamSamples> own(streams.size());
        const auto exchange = [&] {
            for (size_t stream = 0; stream < own.size(); ++stream)
                std::swap(own[stream], streams[loaded.piece.member->streams[stream]]);
        };
        exchange();
        try
        {
            loaded.chunk->Read(sequence - loaded.first, rngState, own);
        }
        catch (...)
        {
            exchange();
            throw;
        }
        exchange();
    }

    UncheckedFiles& m_unchecked;
    std::vector<Loaded> m_loaded;
};

std::string DescribeStreams(const DataFile& file)
{
    std::vector<std::string> streams;
    streams.reserve(file.streams.size());
    for (const StreamFormat& stream : file.streams)
        streams.push_back(fmt::format("'{}' {}{}{}", ToUtf8(stream.name), stream.isSparse ? "sparse " : "",
                                      Describe(stream.shape), stream.definesSize ? " with definesMbSize" : ""));
    std::ranges::sort(streams);
    return fmt::format("{}", fmt::join(streams, ", "));
}

class ConcatenatedFile final : public DataFile
{
public:
    ConcatenatedFile(const std::string& name, std::vector<FilePart> parts)
    {
        path = name;
        streams = parts.front().file->streams;
        const std::string firstStreams = DescribeStreams(*parts.front().file);
        bool hasIds = false;
        double filled = 0;
        for (FilePart& part : parts)
        {
            MemberFile& member = m_members.emplace_back();
            const DataFile& file = *(member.file = std::move(part.file));
            if (const std::string own = DescribeStreams(file); own != firstStreams)
                ThrowRuntimeError("{} has the streams {}, but {} has {}: files that are read as one need the same",
                                  file.path, own, m_members.front().file->path, firstStreams);
            if (file.labelDigest != 0 && labelDigest != 0 && file.labelDigest != labelDigest)
                ThrowRuntimeError(
                    "{} has other labels than the files before it, so their numbers would not agree: list "
                    "all labels in one mapping file",
                    file.path);
            labelDigest = std::max(labelDigest, file.labelDigest);
            MatchStreams(member);
            member.keyOffset = file.positions == 0 ? 0 : positions;
            positions += file.positions;
            hasIds = hasIds || file.positions == 0;
            faults += file.faults;
            contentDigest = Mix(contentDigest, file.contentDigest);
            isWorthCaching = isWorthCaching && file.isWorthCaching;
            decodesEachTime = decodesEachTime || file.decodesEachTime;

            // Small chunks are merged, or else a window of many small files would hold only a little of the data. The
            // order of samples depends on this rule, so changing it would change the meaning of saved checkpoints.
            const double weight = part.sizeInChunks / static_cast<double>(file.chunks.size());
            for (size_t chunk = 0; chunk < file.chunks.size(); ++chunk)
            {
                const bool isNew = chunks.empty() || filled + weight > 1;
                filled = isNew ? weight : filled + weight;
                AddChunk({&member, chunk}, isNew);
            }
        }
        positions = hasIds ? 0 : positions;
        for (StreamFormat& stream : streams)
            stream.path = name;
    }

    std::shared_ptr<const Chunk> Load(size_t chunk) const override
    {
        return std::make_shared<ConcatenatedChunk>(m_pieces[chunk], chunks[chunk], m_unchecked);
    }

    void RequireUnchanged() const override { m_unchecked.Check(); }

private:
    void MatchStreams(MemberFile& member) const
    {
        for (const StreamFormat& stream : member.file->streams)
            member.streams.push_back(
                static_cast<size_t>(std::ranges::find(streams, stream.name, &StreamFormat::name) - streams.begin()));
        if (std::ranges::is_sorted(member.streams))
            member.streams.clear();
    }

    void AddChunk(const MemberChunk& piece, bool isNew)
    {
        ChunkSummary added = piece.Summary();
        const uint64_t offset = piece.member->keyOffset;
        for (uint64_t* key : {&added.leastKey, &added.greatestKey, &added.lastKey})
            *key += offset;
        if (isNew)
        {
            chunks.push_back(added);
            m_pieces.push_back({piece});
            return;
        }
        m_pieces.back().push_back(piece);
        ChunkSummary& whole = chunks.back();
        // A summary lacks the first key, so the chunk is loaded in the rare case that nothing else shows a gap.
        const uint64_t next = whole.lastKey + 1;
        const bool follows =
            next > whole.lastKey && next >= added.leastKey && next <= added.greatestKey &&
            next == (added.keysWithGaps == 0 ? added.leastKey
                                             : piece.member->file->Load(piece.chunk)->keys.front() + offset);
        whole.sequences += added.sequences;
        whole.steps += added.steps;
        whole.size += added.size;
        whole.unevenSequences += added.unevenSequences;
        whole.keysWithGaps += added.keysWithGaps + (follows ? 0 : 1);
        whole.leastKey = std::min(whole.leastKey, added.leastKey);
        whole.greatestKey = std::max(whole.greatestKey, added.greatestKey);
        whole.lastKey = added.lastKey;
    }

    std::deque<MemberFile> m_members;
    std::vector<std::vector<MemberChunk>> m_pieces; // For each chunk of the whole.
    mutable UncheckedFiles m_unchecked;
};
} // namespace

std::unique_ptr<DataFile> ConcatenateFiles(const std::string& name, std::vector<FilePart> parts)
{
    return parts.size() == 1 ? std::move(parts.front().file)
                             : std::make_unique<ConcatenatedFile>(name, std::move(parts));
}
} // namespace lockstep
