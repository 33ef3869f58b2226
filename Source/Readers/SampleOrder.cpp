#include "Readers/SampleOrder.h"

#include "Kernels/Philox.h"

#include <array>
#include <numeric>

namespace lockstep
{
namespace
{
// std::shuffle differs between standard libraries, and the order must not.
template <typename T>
void Shuffle(std::vector<T>& items, uint64_t seed, uint64_t sweep, uint64_t firstDraw)
{
    // Partners are drawn some steps ahead, so that their cache misses overlap.
    std::array<size_t, 32> partners{};
    for (size_t first = 1; first < items.size(); first += partners.size())
    {
        const size_t count = std::min(partners.size(), items.size() - first);
        for (size_t i = 0; i < count; ++i)
        {
            const RandomWords words = RandomBlock(seed, sweep, firstDraw + first + i);
            partners[i] = (uint64_t{words[0]} << 32 | words[1]) % (first + i + 1);
            __builtin_prefetch(&items[partners[i]]);
        }
        for (size_t i = 0; i < count; ++i)
            std::swap(items[first + i], items[partners[i]]);
    }
}

// The first Philox blocks of the two shuffles. They are far from each other, and from the blocks that a random operator
// with the same seed uses.
constexpr uint64_t SampleDraws = uint64_t{1} << 62;
constexpr uint64_t ChunkDraws = uint64_t{1} << 63;

void MovePast(Cursor& cursor, const ChunkSummary& chunk)
{
    cursor = {cursor.sequences + chunk.sequences, cursor.position + chunk.size, cursor.steps + chunk.steps};
}
} // namespace

SampleOrder::SampleOrder(std::span<const ChunkSummary> chunks, const Shuffling& shuffling)
    : m_chunks(chunks), m_shuffling(shuffling)
{
    for (const ChunkSummary& chunk : chunks)
        MovePast(m_sweep, chunk);
}

SequenceIndex SampleOrder::At(size_t place)
{
    if (!WindowHas(place))
        LoadWindowAt(place);
    const size_t inWindow = place - m_window.begin.sequences;
    return m_shuffling.IsOn() ? m_shuffled[inWindow]
                              : SequenceIndex{m_window.chunks.front(), static_cast<uint32_t>(inWindow)};
}

SampleOrder::WindowSpan SampleOrder::FindWindow(size_t Cursor::* unit, size_t count) const
{
    const size_t sweep = count / m_sweep.*unit;
    std::vector<uint32_t> order(m_chunks.size());
    std::iota(order.begin(), order.end(), 0);
    if (m_shuffling.IsOn())
        Shuffle(order, m_shuffling.seed, sweep, ChunkDraws);

    WindowSpan window;
    window.end = {sweep * m_sweep.sequences, sweep * m_sweep.position, sweep * m_sweep.steps};
    for (auto next = order.begin(); window.end.*unit <= count;)
    {
        window.begin = window.end;
        window.chunks.clear();
        do
        {
            window.chunks.push_back(*next);
            MovePast(window.end, m_chunks[*next++]);
        } while (next != order.end() && (window.chunks.size() < m_shuffling.windowChunks ||
                                         window.end.position - window.begin.position < m_shuffling.windowSamples));
    }
    return window;
}

void SampleOrder::LoadWindowAt(size_t place)
{
    m_window = {};
    WindowSpan window = FindWindow(&Cursor::sequences, place);
    if (m_shuffling.IsOn())
    {
        m_shuffled.clear();
        m_shuffled.reserve(window.end.sequences - window.begin.sequences);
        for (const uint32_t chunk : window.chunks)
            for (uint32_t index = 0; index < m_chunks[chunk].sequences; ++index)
                m_shuffled.push_back({chunk, index});
        Shuffle(m_shuffled, m_shuffling.seed, place / m_sweep.sequences,
                SampleDraws + window.begin.sequences % m_sweep.sequences);
    }
    m_window = std::move(window);
}
} // namespace lockstep
