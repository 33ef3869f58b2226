#include "Readers/KeyFinder.h"

#include "Base/Errors.h"

#include <numeric>

namespace lockstep
{
namespace
{
[[noreturn]] void ReportRepeatedKey(const DataFile& file, uint64_t key)
{
    ThrowRuntimeError("{}: two sequences have the id {}, by which the files are to be matched", file.path, key);
}

bool Overlap(const ChunkSummary& earlier, const ChunkSummary& later)
{
    return earlier.greatestKey >= later.leastKey;
}
} // namespace

KeyFinder::Part::Part(const DataFile& file, size_t index) : m_chunk(file.Load(index)), m_summary(file.chunks[index])
{
    if (m_summary.keysWithGaps == 0)
        return;
    const auto keyOf = [&](uint32_t sequence) { return m_chunk->keys[sequence]; };
    m_byKey.resize(m_summary.sequences);
    std::iota(m_byKey.begin(), m_byKey.end(), 0U);
    std::ranges::sort(m_byKey, {}, keyOf);
    if (const auto twin = std::ranges::adjacent_find(m_byKey, {}, keyOf); twin != m_byKey.end())
        ReportRepeatedKey(file, keyOf(*twin));
}

std::optional<uint32_t> KeyFinder::Part::Find(uint64_t key) const
{
    if (key < m_summary.leastKey || key > m_summary.greatestKey)
        return std::nullopt;
    if (m_byKey.empty())
        return static_cast<uint32_t>(key - m_summary.leastKey);
    const uint32_t found = *std::ranges::lower_bound(m_byKey, key, {}, [&](uint32_t i) { return m_chunk->keys[i]; });
    return m_chunk->keys[found] == key ? std::optional(found) : std::nullopt;
}

KeyFinder::KeyFinder(const DataFile& file)
    : m_file(file), m_chunksRise(std::ranges::adjacent_find(file.chunks, Overlap) == file.chunks.end()),
      m_parts(file.chunks.size())
{
}

size_t KeyFinder::FirstChunkReaching(uint64_t key) const
{
    return static_cast<size_t>(std::ranges::lower_bound(m_file.chunks, key, {}, &ChunkSummary::greatestKey) -
                               m_file.chunks.begin());
}

void KeyFinder::ListAllKeys()
{
    std::vector<std::pair<uint64_t, size_t>> all;
    for (size_t index = 0; index < m_file.chunks.size(); ++index)
    {
        const std::shared_ptr<const Chunk> chunk = m_file.Load(index);
        for (size_t sequence = 0; sequence < m_file.chunks[index].sequences; ++sequence)
            all.emplace_back(chunk->KeyOf(sequence, m_file.chunks[index].leastKey), index);
    }
    std::ranges::sort(all);
    const auto twin = std::ranges::adjacent_find(all, {}, &std::pair<uint64_t, size_t>::first);
    if (twin != all.end())
        ReportRepeatedKey(m_file, twin->first);
    m_chunkByKey = std::move(all);
}

std::optional<size_t> KeyFinder::ChunkFor(uint64_t key)
{
    if (m_chunksRise)
    {
        const size_t chunk = FirstChunkReaching(key);
        return chunk < m_file.chunks.size() && m_file.chunks[chunk].leastKey <= key ? std::optional(chunk)
                                                                                    : std::nullopt;
    }
    const std::scoped_lock lock(m_mutex);
    if (m_chunkByKey.empty())
        ListAllKeys();
    const auto found = std::ranges::lower_bound(m_chunkByKey, key, {}, &std::pair<uint64_t, size_t>::first);
    return found != m_chunkByKey.end() && found->first == key ? std::optional(found->second) : std::nullopt;
}

std::shared_ptr<const KeyFinder::Part> KeyFinder::PartAt(size_t chunk)
{
    const std::scoped_lock lock(m_mutex);
    std::shared_ptr<const Part> part = m_parts[chunk].lock();
    if (!part)
        m_parts[chunk] = part = std::make_shared<Part>(m_file, chunk);
    return part;
}

std::vector<uint64_t> KeyFinder::ChunkStartsWithin(uint64_t leastKey, uint64_t greatestKey) const
{
    std::vector<uint64_t> starts;
    if (!m_chunksRise)
        return starts;
    const std::vector<ChunkSummary>& chunks = m_file.chunks;
    for (auto chunk = std::ranges::upper_bound(chunks, leastKey, {}, &ChunkSummary::leastKey);
         chunk != chunks.end() && chunk->leastKey <= greatestKey; ++chunk)
        starts.push_back(chunk->leastKey);
    return starts;
}

bool KeyFinder::HasPlainRun(uint64_t leastKey, uint64_t greatestKey) const
{
    if (!m_chunksRise)
        return false;
    for (size_t chunk = FirstChunkReaching(leastKey); chunk < m_file.chunks.size(); ++chunk)
    {
        const ChunkSummary& summary = m_file.chunks[chunk];
        if (summary.leastKey > leastKey || summary.keysWithGaps != 0 || summary.steps != summary.sequences)
            return false;
        if (summary.greatestKey >= greatestKey)
            return true;
        leastKey = summary.greatestKey + 1;
    }
    return false;
}
} // namespace lockstep
