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

SampleOrder::SampleOrder(std::vector<ChunkSize> chunkSizes, const Shuffling& shuffling)
    : m_chunkSizes(std::move(chunkSizes)), m_shuffling(shuffling)
{
    for (const ChunkSize& size : m_chunkSizes)
        m_sweepSize += size.sequences;
}

SequenceIndex SampleOrder::At(size_t place)
{
    if (place < m_windowPlaces.begin || place >= m_windowPlaces.end)
        LoadWindowAt(place);
    return m_window[place - m_windowPlaces.begin];
}

void SampleOrder::LoadWindowAt(size_t place)
{
    const size_t sweep = place / m_sweepSize;
    std::vector<uint32_t> chunks(m_chunkSizes.size());
    std::iota(chunks.begin(), chunks.end(), 0);
    if (m_shuffling.IsOn())
        Shuffle(chunks, m_shuffling.seed, sweep, ChunkDraws);

    Range members;
    Range places{sweep * m_sweepSize, sweep * m_sweepSize};
    while (places.end <= place)
    {
        members.begin = members.end;
        places.begin = places.end;
        size_t samples = 0;
        do
        {
            const ChunkSize& size = m_chunkSizes[chunks[members.end++]];
            places.end += size.sequences;
            samples += size.samples;
        } while (members.end < chunks.size() &&
                 (members.Size() < m_shuffling.windowChunks || samples < m_shuffling.windowSamples));
    }

    m_window.clear();
    for (size_t member = members.begin; member < members.end; ++member)
        for (uint32_t index = 0; index < m_chunkSizes[chunks[member]].sequences; ++index)
            m_window.push_back({chunks[member], index});
    if (m_shuffling.IsOn())
        Shuffle(m_window, m_shuffling.seed, sweep, SampleDraws + places.begin % m_sweepSize);
    m_windowPlaces = places;
}
} // namespace lockstep
