// The samples of sequences that were parsed together, stored stream by stream.
#pragma once

#include "Readers/DataFile.h"

namespace lockstep
{
struct ParsedBlock
{
    std::vector<StreamSamples> streams;

    /// The first sample of stream s in sequence i is at i * streams + s. An extra row at the end marks where the last
    /// sequence ends. If this is empty, each sequence has one sample.
    std::vector<size_t> firsts;

    Range SamplesOf(size_t sequence, size_t stream) const
    {
        const size_t entry = sequence * streams.size() + stream;
        return firsts.empty() ? Range{sequence, sequence + 1} : Range{firsts[entry], firsts[entry + streams.size()]};
    }

    /// Keeps only the first `sequences` sequences, which removes whatever a faulty sequence appended before it threw.
    void CutTo(size_t sequences, std::span<const StreamFormat> formats)
    {
        for (size_t stream = 0; stream < streams.size(); ++stream)
        {
            StreamSamples& samples = streams[stream];
            const size_t count = sequences == 0 ? 0 : SamplesOf(sequences - 1, stream).end;
            const bool isSparse = formats[stream].isSparse;
            samples.starts.resize(isSparse ? count + 1 : 1);
            samples.values.resize(isSparse ? samples.starts.back() : count * formats[stream].shape.TotalSize());
            samples.indices.resize(samples.starts.back());
        }
    }
};

struct ParsedSequence
{
    const ParsedBlock* block = nullptr;
    uint32_t index = 0;
};
} // namespace lockstep
