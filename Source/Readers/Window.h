// The chunks of a data file that are in memory.
#pragma once

#include "Readers/SampleOrder.h"

namespace lockstep
{
struct OpenChunk
{
    /// Where a parsed sequence is in the Decoder's cache.
    struct Kept
    {
        uint32_t block = UINT32_MAX;
        uint32_t index = 0;
    };

    std::shared_ptr<const Chunk> unparsed; ///< Released once all of the chunk's sequences are cached.
    std::vector<uint32_t> lengths;         ///< A copy of Chunk::lengths.
    std::vector<Kept> kept{};              ///< One entry for each sequence, or empty if none is cached yet.
    size_t keptCount = 0;
};

/// A handle to a sequence, which keeps the sequence's chunk in memory.
struct Sequence
{
    SequenceIndex index{};
    std::shared_ptr<OpenChunk> chunk;

    bool operator==(const Sequence&) const = default;
};

class Window
{
public:
    /// If `holdsAll` is set, no chunk is ever released.
    Window(const DataFile& file, bool holdsAll);

    const DataFile& File() const { return m_file; }
    bool HoldsAll() const { return m_holdsAll; }

    /// Releases all chunks except these.
    void MoveTo(std::span<const uint32_t> chunks);

    /// Returns a handle to the sequence, and loads its chunk if necessary.
    Sequence Open(SequenceIndex index);

    size_t LengthOf(const Sequence& sequence, size_t stream) const
    {
        const std::vector<uint32_t>& lengths = sequence.chunk->lengths;
        return lengths.empty() ? 1 : lengths[sequence.index.index * m_file.streams.size() + stream];
    }

    /// The length of the sequence's longest stream.
    size_t LengthOf(const Sequence& sequence) const;

    /// How much the sequence counts toward the minibatch size: the length of the stream that defines the size or, if no
    /// stream does, the length of the longest.
    size_t SizeOf(const Sequence& sequence) const;

private:
    const DataFile& m_file;
    bool m_holdsAll;
    std::vector<std::shared_ptr<OpenChunk>> m_chunks;
    std::vector<uint32_t> m_loaded;
};
} // namespace lockstep
