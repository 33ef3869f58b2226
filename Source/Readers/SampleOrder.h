// Which sequence is at each place of an endless series of sweeps. It depends on the seed alone, never on the ranks.
#pragma once

#include "Readers/DataFile.h"

namespace lockstep
{
struct SequenceIndex
{
    uint32_t chunk;
    uint32_t index;

    auto operator<=>(const SequenceIndex&) const = default;
};

/// What has gone before a sequence, in three units. Any one of them determines the others.
struct Cursor
{
    size_t sequences = 0;
    size_t position = 0; ///< In Window::SizeOf, as minibatch sizes, limits and checkpoints count.
    size_t steps = 0;    ///< In Window::LengthOf, so that every step draws random numbers of its own.

    bool operator==(const Cursor&) const = default;
};

/// With a window, each sweep shuffles the chunks, and then the sequences within each window of consecutive chunks.
struct Shuffling
{
    size_t windowChunks = 0;
    size_t windowSamples = 0; ///< A window ends with the chunk that reaches this many.
    uint64_t seed = 0;

    bool IsOn() const { return windowChunks != 0 || windowSamples != 0; }
};

class SampleOrder
{
public:
    /// The summaries must outlive it.
    SampleOrder(std::span<const ChunkSummary> chunks, const Shuffling& shuffling);

    /// The size of one.
    const Cursor& Sweep() const { return m_sweep; }

    /// Quick while the places stay within one window.
    SequenceIndex At(size_t place);

    /// Of the window of the last call of At.
    bool WindowHas(size_t place) const { return place >= m_window.begin.sequences && place < m_window.end.sequences; }
    const std::vector<uint32_t>& WindowChunks() const { return m_window.chunks; }

    /// It needs only the summaries.
    Cursor StartOfWindowAt(size_t position) const { return FindWindow(&Cursor::position, position).begin; }

private:
    struct Stretch
    {
        Cursor begin;
        Cursor end;
        std::vector<uint32_t> chunks;
    };

    Stretch FindWindow(size_t Cursor::* unit, size_t count) const;
    void LoadWindowAt(size_t place);

    std::span<const ChunkSummary> m_chunks;
    Shuffling m_shuffling;
    Cursor m_sweep;
    Stretch m_window;
    std::vector<SequenceIndex> m_shuffled;
};
} // namespace lockstep
