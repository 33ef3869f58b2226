#include "Readers/SampleOrder.h"

#include "Kernels/Philox.h"

#include <numeric>

namespace lockstep
{
namespace
{
// std::shuffle differs between standard libraries, and the order must not.
template <typename T>
void Shuffle(std::vector<T>& items, uint64_t seed, uint64_t sweep, uint64_t firstDraw)
{
    for (size_t i = 1; i < items.size(); ++i)
    {
        const philox4x32_ctr_t words = RandomBlock(seed, sweep, firstDraw + i);
        std::swap(items[i], items[(uint64_t{words.v[0]} << 32 | words.v[1]) % (i + 1)]);
    }
}

// Far apart from each other, and from the draws of a random operator with the same seed.
constexpr uint64_t SampleDraws = uint64_t{1} << 62;
constexpr uint64_t ChunkDraws = uint64_t{1} << 63;
} // namespace

SampleOrder::SampleOrder(std::vector<size_t> chunkSizes, const Shuffling& shuffling)
    : m_chunkSizes(std::move(chunkSizes)), m_shuffling(shuffling),
      m_sweepSize(std::accumulate(m_chunkSizes.begin(), m_chunkSizes.end(), size_t{0}))
{
}

SampleOrder::Sample SampleOrder::At(size_t position)
{
    if (position < m_windowPositions.begin || position >= m_windowPositions.end)
        LoadWindowAt(position);
    return m_window[position - m_windowPositions.begin];
}

void SampleOrder::LoadWindowAt(size_t position)
{
    const size_t sweep = position / m_sweepSize;
    std::vector<uint32_t> chunks(m_chunkSizes.size());
    std::iota(chunks.begin(), chunks.end(), 0);
    if (m_shuffling.IsOn())
        Shuffle(chunks, m_shuffling.seed, sweep, ChunkDraws);

    Range members;
    Range positions{sweep * m_sweepSize, sweep * m_sweepSize};
    while (positions.end <= position)
    {
        members.begin = members.end;
        positions.begin = positions.end;
        do
            positions.end += m_chunkSizes[chunks[members.end++]];
        while (members.end < chunks.size() &&
               (members.Size() < m_shuffling.windowChunks || positions.Size() < m_shuffling.windowSamples));
    }

    m_window.clear();
    for (size_t member = members.begin; member < members.end; ++member)
        for (uint32_t index = 0; index < m_chunkSizes[chunks[member]]; ++index)
            m_window.push_back({chunks[member], index});
    if (m_shuffling.IsOn())
        Shuffle(m_window, m_shuffling.seed, sweep, SampleDraws + positions.begin % m_sweepSize);
    m_windowPositions = positions;
}
} // namespace lockstep
