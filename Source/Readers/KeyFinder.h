// Finds a file's sequences by their ids.
#pragma once

#include "Readers/DataFile.h"

#include <mutex>
#include <optional>

namespace lockstep
{
/// If the ids increase from chunk to chunk, the finder uses no memory for chunks that are not loaded. Otherwise it
/// keeps a table of 16 bytes for each sequence.
class KeyFinder
{
public:
    /// A loaded chunk whose sequences can be looked up by key.
    class Part
    {
    public:
        Part(const DataFile& file, size_t index);

        const Chunk& Sequences() const { return *m_chunk; }

        /// Returns the index in the chunk of the sequence that has this key, if there is one.
        std::optional<uint32_t> Find(uint64_t key) const;

    private:
        std::shared_ptr<const Chunk> m_chunk;
        ChunkSummary m_summary;
        std::vector<uint32_t> m_byKey; // The sequences sorted by key. Empty if the keys are consecutive.
    };

    explicit KeyFinder(const DataFile& file);

    /// Returns the only chunk that can contain the key, or nothing if no chunk can.
    std::optional<size_t> ChunkFor(uint64_t key);

    /// Loads the chunk, or returns the copy that another caller still holds.
    std::shared_ptr<const Part> PartAt(size_t chunk);

    /// Returns the least key of each chunk that begins in (leastKey, greatestKey]. The result is empty unless the ids
    /// increase from chunk to chunk.
    std::vector<uint64_t> ChunkStartsWithin(uint64_t leastKey, uint64_t greatestKey) const;

    /// Whether the summaries alone show that every key in [leastKey, greatestKey] has a sequence of one sample.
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
