// Finds a file's sequences by their ids.
#pragma once

#include "Readers/DataFile.h"

#include <mutex>
#include <optional>

namespace lockstep
{
/// If the ids rise from chunk to chunk, it needs no memory for the chunks that nobody holds. Otherwise it needs 16
/// bytes for each sequence.
class KeyFinder
{
public:
    /// A chunk, whose sequences can be looked up.
    class Part
    {
    public:
        Part(const DataFile& file, size_t index);

        const Chunk& Sequences() const { return *m_chunk; }
        std::optional<uint32_t> Find(uint64_t key) const;

    private:
        std::shared_ptr<const Chunk> m_chunk;
        ChunkSummary m_summary;
        std::vector<uint32_t> m_byKey; // Empty if the keys count up.
    };

    explicit KeyFinder(const DataFile& file);

    /// The only chunk that may have the key.
    std::optional<size_t> ChunkFor(uint64_t key);

    /// Loads it, unless somebody still holds it.
    std::shared_ptr<const Part> PartAt(size_t chunk);

    /// The first keys of the chunks that begin above `leastKey` and up to `greatestKey`. None unless the ids rise.
    std::vector<uint64_t> ChunkStartsWithin(uint64_t leastKey, uint64_t greatestKey) const;

    /// Whether the summaries alone show that each of these keys has a sequence of one sample.
    bool HasPlainRun(uint64_t leastKey, uint64_t greatestKey) const;

private:
    size_t FirstChunkReaching(uint64_t key) const;
    void ListAllKeys();

    const DataFile& m_file;
    bool m_chunksRise;
    std::vector<std::pair<uint64_t, size_t>> m_chunkByKey;
    std::mutex m_mutex;
    std::vector<std::weak_ptr<const Part>> m_parts;
};
} // namespace lockstep
