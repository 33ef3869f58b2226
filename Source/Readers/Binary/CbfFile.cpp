// A CBF file as a DataFile. For each chunk, its index has a summary and the byte range of each stream.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Deserializers.h"
#include "Readers/Binary/CbfSequences.h"
#include "Readers/Formats.h"
#include "Readers/IndexCache.h"
#include "Readers/Oddity.h"
#include "Readers/Quoted.h"
#include "Readers/SkippedSequences.h"
#include "Readers/StreamFinder.h"

#include <fmt/ranges.h>

#include <set>
#include <utility>

namespace lockstep
{
namespace
{
// Increase this when the stored numbers change, or the rules for what counts as a fault.
constexpr size_t CbfIndexVersion = 2;

// The file's own chunks are used as they are. Only a chunk of more than twice this size is cut into parts of this size.
constexpr size_t UsualCbfChunkBytes = size_t{32} << 20;

class CbfChunk final : public Chunk
{
public:
    CbfChunk(const InputFile& file, std::span<const CbfStream> streams, std::span<const Range> bytes,
             const ChunkSummary& summary)
        : m_file(file), m_streams(streams), m_records(summary.sequences * streams.size())
    {
        lengths.resize(summary.steps == summary.sequences ? 0 : m_records.size());
        m_cursors.reserve(streams.size());
        for (size_t stream = 0; stream < streams.size(); ++stream)
        {
            CbfCursor& cursor = m_cursors.emplace_back(file, bytes[stream], bytes[stream].Size());
            for (size_t i = stream; i < m_records.size(); i += streams.size())
            {
                m_records[i] = TakeRecord(cursor, streams[stream]);
                if (!lengths.empty())
                    lengths[i] = CbfRecord(m_records[i], streams[stream]).Samples();
            }
        }
    }

    void Read(size_t sequence, const RngState& /*rngState*/, std::span<StreamSamples> streams) const override
    {
        for (size_t stream = 0; stream < m_streams.size(); ++stream)
        {
            const CbfRecord record(m_records[sequence * m_streams.size() + stream], m_streams[stream]);
            if (record.Fault() || record.Samples() != LengthOf(sequence, stream, m_streams.size()))
                m_file.ReportChange(); // Indexing found no fault here, so the file must have changed.
            record.AppendTo(streams[stream]);
        }
    }

    void Prefetch(size_t sequence) const override
    {
        for (const char* record : std::span(m_records).subspan(sequence * m_streams.size(), m_streams.size()))
            __builtin_prefetch(record);
    }

private:
    const InputFile& m_file;
    std::span<const CbfStream> m_streams;
    std::vector<CbfCursor> m_cursors; // Their buffers hold the bytes that m_records points to.
    std::vector<const char*> m_records;
};

// As in CNTK, all of the file's streams are read, and an entry of `input` only renames one.
std::vector<StreamFormat> NamedStreams(const std::string& path, const CbfHeader& header, const CNTK::Dictionary& input)
{
    std::vector<StreamFormat> streams;
    std::vector<std::string> known;
    for (const CbfStream& stream : header.streams)
    {
        streams.push_back({ToWide(stream.name), stream.name, CNTK::NDShape{stream.dimension}, stream.isSparse});
        known.push_back(Quoted(stream.name));
    }
    const StreamFinder finder(streams);
    std::set<std::string> claimed;
    const std::unordered_set<std::wstring> names = input.Keys();
    for (const std::wstring& name : std::set(names.begin(), names.end()))
    {
        const std::string alias = ToUtf8(input[name].Value<CNTK::Dictionary>().GetOrElse(L"alias", name));
        const size_t stream = finder.IndexOf(alias);
        if (stream == streams.size())
            ThrowRuntimeError("{}: stream '{}' is missing: the file has {}", path, alias, fmt::join(known, ", "));
        if (!claimed.insert(alias).second)
            ThrowInvalidArgument("{}: stream '{}' is given two names", path, alias);
        streams[stream].name = name;
    }
    std::set<std::wstring> taken;
    for (const StreamFormat& stream : streams)
        if (!taken.insert(stream.name).second)
            ThrowInvalidArgument("{}: two streams would be called {}", path, Quoted(ToUtf8(stream.name)));
    return streams;
}

class CbfFile final : public DataFile
{
public:
    CbfFile(const CNTK::Deserializer& deserializer, const OpenOptions& options)
        : m_file(ToUtf8(deserializer[L"file"].Value<std::wstring>())), m_header(ReadCbfHeader(m_file))
    {
        path = m_file.Path();
        for (const StoredChunk& chunk : m_header.chunks)
            positions += chunk.sequences;
        streams = NamedStreams(path, m_header, deserializer[L"input"].Value<CNTK::Dictionary>());
        const std::string settings = fmt::format("CBF {}, errors {}", CbfIndexVersion, options.maxErrors);
        const std::string state = FingerprintForCache(m_file);
        const StoredIndex index = CachedIndex(path, settings, state, [&] { return Scan(options); });
        fingerprint = state.empty() ? "" : settings + ", " + state;
        contentDigest = m_file.ContentDigest();

        std::span<const uint64_t> numbers = index.numbers;
        faults = TakeNumber(numbers);
        do
        {
            chunks.push_back(ChunkSummary::TakeFrom(numbers));
            for (size_t stream = 0; stream < streams.size(); ++stream)
                m_bytes.push_back({TakeNumber(numbers), TakeNumber(numbers)});
        } while (!numbers.empty());
    }

    std::shared_ptr<const Chunk> Load(size_t chunk) const override
    {
        const auto bytes = std::span(m_bytes).subspan(chunk * streams.size(), streams.size());
        return std::make_shared<CbfChunk>(m_file, m_header.streams, bytes, chunks[chunk]);
    }

private:
    // Builds the index. Its numbers are the count of faults, and then each chunk's summary and byte ranges.
    StoredIndex Scan(const OpenOptions& options) const
    {
        IndexProgress progress(path, m_file.Size(), options.showsProgress);
        SkippedSequences skipped(path, options.maxErrors);
        StoredIndex index{{0}, {}};
        ChunkSummary summary;
        std::vector<Range> bytes(streams.size());
        size_t size = 0;
        const auto endChunk = [&] {
            if (summary.sequences == 0)
                return;
            std::exchange(summary, {}).AppendTo(index.numbers);
            for (const Range& range : bytes)
                index.numbers.insert(index.numbers.end(), {range.begin, range.end});
        };

        size_t done = 0;
        Oddity overflow;
        const StoredChunk* stored = nullptr;
        ForEachSequence(m_file, m_header, [&](const CbfSequence& sequence) {
            const bool isFull = sequence.chunk->bytes.Size() > 2 * UsualCbfChunkBytes && size >= UsualCbfChunkBytes;
            if (std::exchange(stored, sequence.chunk) != sequence.chunk || isFull || !sequence.fault.empty())
            {
                endChunk();
                progress.Reach(done += std::exchange(size, 0));
            }
            if (!sequence.fault.empty())
                return skipped.Add(sequence.fault);
            for (size_t stream = 0; stream < streams.size(); ++stream)
            {
                const Range own = sequence.bytes[stream];
                bytes[stream] = {summary.sequences == 0 ? own.begin : bytes[stream].begin, own.end};
                size += own.Size();
                if (sequence.records[stream].OverflowsFloats() && overflow.count++ == 0)
                    overflow.first = PlaceOfRecord(m_file, m_header.streams[stream], sequence.key, own.begin) +
                                     " has a value that is too large for a float and reads as infinity";
            }
            summary.Add(sequence.key, sequence.lengths, streams);
        });
        endChunk();
        progress.Reach(m_file.Size());
        if (index.numbers.size() == 1)
            skipped.ReportNothingLeft();
        index.numbers.front() = skipped.Count();
        overflow.Describe("record", index.warnings);
        skipped.Describe(index.warnings);
        return index;
    }

    InputFile m_file;
    CbfHeader m_header;
    std::vector<Range> m_bytes; // The bytes of stream s in chunk c are at c * streams + s.
};
} // namespace

std::unique_ptr<DataFile> OpenCbf(const CNTK::Deserializer& deserializer, const OpenOptions& options)
{
    return std::make_unique<CbfFile>(deserializer, options);
}
} // namespace lockstep

CNTK::Deserializer CNTK::CBFDeserializer(const std::wstring& fileName, const std::vector<StreamConfiguration>& streams)
{
    Deserializer deserializer = CTFDeserializer(fileName, streams);
    deserializer[L"type"] = L"CNTKBinaryFormatDeserializer";
    return deserializer;
}
