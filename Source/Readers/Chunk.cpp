#include "Readers/Chunk.h"

#include "Base/Errors.h"
#include "Base/Worker.h"

#include <unordered_map>

namespace lockstep
{
namespace
{
void AppendSequence(StreamSamples& to, const StreamSamples& from, size_t sequence, const StreamFormat& format)
{
    const Range samples = from.SamplesOf(sequence);
    const Range entries = from.EntriesOf(samples, format);
    if (format.isSparse)
    {
        for (size_t sample = samples.begin; sample < samples.end; ++sample)
            to.starts.push_back(to.values.size() + from.starts[sample + 1] - entries.begin);
        to.indices.insert(to.indices.end(), from.indices.data() + entries.begin, from.indices.data() + entries.end);
    }
    to.values.insert(to.values.end(), from.values.data() + entries.begin, from.values.data() + entries.end);
    to.sequenceStarts.push_back(to.sequenceStarts.back() + samples.Size());
}

std::unordered_map<uint64_t, SequenceIndex> SequencesById(const Corpus& corpus)
{
    std::unordered_map<uint64_t, SequenceIndex> sequences;
    for (uint32_t chunk = 0; chunk < corpus.chunks.size(); ++chunk)
        for (uint32_t index = 0; index < corpus.chunks[chunk].ids.size(); ++index)
            if (const uint64_t id = corpus.chunks[chunk].ids[index]; !sequences.insert({id, {chunk, index}}).second)
                ThrowRuntimeError("{}: two sequences have the id {}, by which the files are to be matched", corpus.name,
                                  id);
    return sequences;
}
} // namespace

size_t Corpus::LengthOf(SequenceIndex sequence) const
{
    size_t length = 0;
    for (size_t stream = 0; stream < formats.size(); ++stream)
        length = std::max(length, SamplesOf(sequence, stream).Size());
    return length;
}

size_t Corpus::SizeOf(SequenceIndex sequence) const
{
    for (size_t stream = 0; stream < formats.size(); ++stream)
        if (formats[stream].definesSize)
            return SamplesOf(sequence, stream).Size();
    return LengthOf(sequence);
}

void Corpus::Join(const Corpus& other)
{
    const std::unordered_map<uint64_t, SequenceIndex> partners = SequencesById(other);
    const size_t own = formats.size();
    formats.insert(formats.end(), other.formats.begin(), other.formats.end());
    std::vector<uint64_t> dropped;
    for (Chunk& chunk : chunks)
    {
        Chunk joined{{}, std::vector<StreamSamples>(formats.size())};
        for (size_t index = 0; index < chunk.ids.size(); ++index)
        {
            const auto partner = partners.find(chunk.ids[index]);
            (partner == partners.end() ? dropped : joined.ids).push_back(chunk.ids[index]);
            for (size_t stream = 0; stream < formats.size() && partner != partners.end(); ++stream)
                AppendSequence(joined.streams[stream],
                               stream < own ? chunk.streams[stream]
                                            : other.chunks[partner->second.chunk].streams[stream - own],
                               stream < own ? index : partner->second.index, formats[stream]);
        }
        std::swap(chunk, joined);
    }
    std::erase_if(chunks, [](const Chunk& chunk) { return chunk.ids.empty(); });
    if (chunks.empty())
        ThrowRuntimeError("{} has none of the sequence ids of {}", other.name, name);
    if (!dropped.empty())
        Log(CNTK::TraceLevel::Warning, fmt::format("{} lacks {} sequences of {}, which are left out; the first is {}",
                                                   other.name, dropped.size(), name, dropped.front()));
}
} // namespace lockstep
