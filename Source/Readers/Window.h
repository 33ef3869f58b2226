// The chunks that are in memory.
#pragma once

#include "Readers/SampleOrder.h"

namespace lockstep
{
struct OpenChunk
{
    /// Where a sequence is among the blocks that a Decoder keeps.
    struct Kept
    {
        uint32_t block = UINT32_MAX;
        uint32_t index = 0;
    };

    std::shared_ptr<const Chunk> unparsed; ///< Null once all its sequences are kept.
    std::vector<uint32_t> lengths;         ///< As in Chunk.
    std::vector<Kept> kept{};              ///< Empty until one is.
    size_t keptCount = 0;
};

/// It holds its chunk in memory.
struct Sequence
{
    SequenceIndex index{};
    std::shared_ptr<OpenChunk> chunk;

    bool operator==(const Sequence&) const = default;
};

class Window
{
public:
    /// If `holdsAll`, no chunk is ever let go.
    Window(const DataFile& file, bool holdsAll);

    const DataFile& File() const { return m_file; }
    bool HoldsAll() const { return m_holdsAll; }

    /// Lets go of all chunks but these.
    void MoveTo(std::span<const uint32_t> chunks);

    /// Loads its chunk if need be.
    Sequence Open(SequenceIndex index);

    size_t LengthOf(const Sequence& sequence, size_t stream) const
    {
        const std::vector<uint32_t>& lengths = sequence.chunk->lengths;
        return lengths.empty() ? 1 : lengths[sequence.index.index * m_file.streams.size() + stream];
    }

    /// That of its longest stream.
    size_t LengthOf(const Sequence& sequence) const;

    /// What it counts for in a minibatch: the length of the stream that defines the size, or else of the longest.
    size_t SizeOf(const Sequence& sequence) const;

private:
    const DataFile& m_file;
    bool m_holdsAll;
    std::vector<std::shared_ptr<OpenChunk>> m_chunks;
    std::vector<uint32_t> m_loaded;
};
} // namespace lockstep
