// What a format gives the minibatch source: streams, a summary of each chunk, and chunks on demand.
// The source does the rest: order, shares, joining files, keeping what was parsed, threads and checkpoints.
#pragma once

#include "Base/Arithmetic.h"
#include "Lockstep/NDShape.h"

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace lockstep
{
struct StreamFormat
{
    std::wstring name;
    std::string nameInFile;
    CNTK::NDShape shape; ///< Of a sample.
    bool isSparse = false;
    bool definesSize = false;
};

/// Samples of one stream. Dense ones are just `values`; sparse ones are compressed columns.
struct StreamSamples
{
    std::vector<float> values;
    std::vector<int> indices;
    std::vector<size_t> starts{0}; ///< After each sparse sample, append the size of `values`.

    void Clear()
    {
        values.clear();
        indices.clear();
        starts.assign(1, 0);
    }
};

/// A fault in the data, as "file:line: stream 'x' ...". It is what maxErrors may pass over.
struct DataFault : std::runtime_error
{
    using std::runtime_error::runtime_error;
};

/// Throws the fault that is one too many.
[[noreturn]] void ThrowPastMaxErrors(const std::string& fault, size_t maxErrors);

/// All that augmentation may draw from. It is the same at any rank count, and the position differs in each sweep.
struct Draw
{
    uint64_t seed = 0;
    uint64_t position = 0;
};

/// Consecutive sequences of a file, not yet parsed. Chunks are the units of shuffling and of memory.
class Chunk
{
public:
    virtual ~Chunk() = default;

    /// Appends a sequence's samples to each stream, or throws a DataFault. Several threads may call it at once.
    virtual void Read(size_t sequence, const Draw& draw, std::span<StreamSamples> streams) const = 0;

    /// Says that the sequence is about to be read. In a shuffled order, waiting for a short one's memory takes longer
    /// than parsing it.
    virtual void Anticipate(size_t /*sequence*/) const {}

    /// The sequences' ids, by which files are matched. If it is empty, they count up from the summary's `leastKey`.
    std::vector<uint64_t> keys;

    /// Of stream s in sequence i, at i * streams + s; none is 0. If it is empty, all are 1.
    std::vector<uint32_t> lengths;

    uint64_t KeyOf(size_t sequence, uint64_t leastKey) const
    {
        return keys.empty() ? leastKey + sequence : keys[sequence];
    }
    uint32_t LengthOf(size_t sequence, size_t stream, size_t streams) const
    {
        return lengths.empty() ? 1 : lengths[sequence * streams + stream];
    }
};

/// All that stays in memory of a chunk outside the window.
struct ChunkSummary
{
    uint64_t sequences = 0;
    uint64_t steps = 0; ///< The sum of each sequence's longest stream.
    uint64_t size = 0;  ///< The samples of the stream that defines the minibatch size, or else `steps`.
    uint64_t leastKey = 0;
    uint64_t greatestKey = 0;
    uint64_t keysWithGaps = 0;    ///< How many keys are not one more than the key before.
    uint64_t unevenSequences = 0; ///< How many have streams of different lengths.
    uint64_t lastKey = 0;

    /// Counts one more sequence, which has these lengths.
    void Add(uint64_t key, std::span<const uint32_t> lengths, std::span<const StreamFormat> streams);

    /// For an index that is stored as numbers. TakeFrom removes them from the front.
    void AppendTo(std::vector<uint64_t>& numbers) const;
    static ChunkSummary TakeFrom(std::span<const uint64_t>& numbers);

    bool operator==(const ChunkSummary&) const = default;
};

/// The parts of a MinibatchSourceConfig that matter to opening a file.
struct OpenOptions
{
    size_t maxErrors = 0; ///< How many faulty sequences may be left out.
    bool showsProgress = true;
};

/// Opening one finds every fault that it cheaply can. Each rank opens it, so these are errors on all of them, and
/// sequences that are left out are in nobody's order.
class DataFile
{
public:
    virtual ~DataFile() = default;

    /// The chunk may refer to this object. Several threads may call it at once.
    virtual std::shared_ptr<const Chunk> Load(size_t chunk) const = 0;

    /// Throws if the sequences that were just read may be of a later state of the file than the index.
    virtual void RequireUnchanged() const {}

    std::string path;
    std::vector<StreamFormat> streams;
    std::vector<ChunkSummary> chunks; ///< None is empty, and there is at least one.
    size_t faults = 0;                ///< How many sequences were left out under maxErrors.

    /// Changes whenever the chunks do. If it is empty, nothing that is derived from them is cached.
    std::string fingerprint;

    /// Whether a sequence is decoded each time that it is used, by default on several threads. Otherwise it is kept
    /// if the data fits the window, and must not depend on the draw.
    bool decodesEachTime = false;
};
} // namespace lockstep
