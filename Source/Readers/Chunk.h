// Parsed sequences. A file is a series of chunks, which are the units of shuffling.
#pragma once

#include "Base/Arithmetic.h"

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep
{
struct StreamFormat
{
    std::string nameInFile;
    size_t dimension = 0;
    bool isSparse = false;
    bool definesSize = false;
};

/// One stream's samples. A dense one is just `values`; a sparse one is compressed columns.
struct StreamSamples
{
    std::vector<float> values;
    std::vector<int> indices;
    std::vector<size_t> starts{0};
    std::vector<size_t> sequenceStarts{0}; ///< In samples.

    Range SamplesOf(size_t sequence) const { return {sequenceStarts[sequence], sequenceStarts[sequence + 1]}; }

    /// Where the samples lie in `values`.
    Range EntriesOf(Range samples, const StreamFormat& format) const
    {
        return format.isSparse ? Range{starts[samples.begin], starts[samples.end]}
                               : Range{samples.begin * format.dimension, samples.end * format.dimension};
    }
};

struct Chunk
{
    std::vector<uint64_t> ids; ///< One for each sequence.
    std::vector<StreamSamples> streams;
};

struct SequenceIndex
{
    uint32_t chunk;
    uint32_t index;

    auto operator<=>(const SequenceIndex&) const = default;
};

/// All that a source reads. Every stream has at least one sample in every sequence.
struct Corpus
{
    std::string name;
    std::vector<StreamFormat> formats;
    std::vector<Chunk> chunks;

    Range SamplesOf(SequenceIndex sequence, size_t stream) const
    {
        return chunks[sequence.chunk].streams[stream].SamplesOf(sequence.index);
    }

    /// That of its longest stream.
    size_t LengthOf(SequenceIndex sequence) const;

    /// What it counts for in a minibatch: the length of the stream that defines the size, or else of the longest.
    size_t SizeOf(SequenceIndex sequence) const;

    /// Adds the other's streams by sequence id. Sequences that it lacks are dropped, with a warning.
    void Join(const Corpus& other);
};
} // namespace lockstep
