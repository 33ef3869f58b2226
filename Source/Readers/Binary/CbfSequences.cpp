#include "Readers/Binary/CbfSequences.h"

#include "Base/Errors.h"
#include "Readers/Quoted.h"

namespace lockstep
{
namespace
{
// A chunk stores all the records of one stream before those of the next, and does not say where each stream begins. So
// this walks over the records to find out.
std::vector<CbfCursor> CursorsOfStreams(const InputFile& file, const CbfHeader& header, const StoredChunk& chunk)
{
    // The chunk begins with a list of sequence lengths. It is skipped, because the records repeat them.
    const size_t listBytes = chunk.sequences * sizeof(uint32_t);
    if (listBytes > chunk.bytes.Size())
        CbfCursor(file, chunk.bytes)
            .Fail(fmt::format("a chunk of {} bytes cannot hold {} sequences", chunk.bytes.Size(), chunk.sequences));

    std::vector<CbfCursor> cursors;
    cursors.reserve(header.streams.size());
    CbfCursor scout(file, {chunk.bytes.begin + listBytes, chunk.bytes.end});
    for (const CbfStream& stream : header.streams)
    {
        const Range rest = scout.Unread();
        const bool isLast = &stream == &header.streams.back();
        for (size_t sequence = 0; !isLast && sequence < chunk.sequences; ++sequence)
            TakeRecord(scout, stream);
        cursors.emplace_back(file, isLast ? rest : Range{rest.begin, scout.Unread().begin});
    }
    return cursors;
}
} // namespace

std::string PlaceOfRecord(const InputFile& file, const CbfStream& stream, uint64_t key, size_t offset)
{
    return fmt::format("{}: sequence {}, at byte {}: stream {}", file.Path(), key, offset, Quoted(stream.name));
}

void ForEachSequence(const InputFile& file, const CbfHeader& header,
                     const std::function<void(const CbfSequence&)>& visit)
{
    CbfSequence sequence;
    sequence.bytes.resize(header.streams.size());
    sequence.lengths.resize(header.streams.size());
    for (const StoredChunk& chunk : header.chunks)
    {
        sequence.chunk = &chunk;
        std::vector<CbfCursor> cursors = CursorsOfStreams(file, header, chunk);
        for (size_t index = 0; index < chunk.sequences; ++index, ++sequence.key)
        {
            sequence.records.clear();
            sequence.fault.clear();
            for (size_t s = 0; s < cursors.size(); ++s)
            {
                const CbfStream& stream = header.streams[s];
                const size_t begin = cursors[s].Unread().begin;
                const CbfRecord& record = sequence.records.emplace_back(TakeRecord(cursors[s], stream), stream);
                sequence.bytes[s] = {begin, cursors[s].Unread().begin};
                sequence.lengths[s] = record.Samples();
                if (const std::optional<std::string> fault = record.Fault(); fault && sequence.fault.empty())
                    sequence.fault = fmt::format("{} {}", PlaceOfRecord(file, stream, sequence.key, begin), *fault);
            }
            visit(sequence);
        }
        if (const size_t spare = cursors.back().Unread().Size(); spare != 0)
            cursors.back().Fail(fmt::format("a chunk has {} bytes after its {} sequences", spare, chunk.sequences));
    }
}
} // namespace lockstep
