// The order in which sequences are read. A "place" counts sequences from the start of an endless series of sweeps. The
// sequence at each place depends on the shuffling settings and the seed, and never on the number of ranks.
#pragma once

#include "Readers/DataFile.h"
#include "Tensor/SampleOrigin.h"

namespace lockstep
{
/// A point in the order, given as the amount of data before it in three units. Any one of them determines the others.
struct Cursor
{
    size_t sequences = 0;
    size_t position = 0; ///< The sum of Window::SizeOf. Minibatch sizes, limits and checkpoints use this unit.
    size_t steps = 0;    ///< The sum of Window::LengthOf, which gives every time step its own random numbers.

    bool operator==(const Cursor&) const = default;
};

/// If a window size is set, each sweep shuffles the chunks, groups consecutive chunks into windows, and then shuffles
/// the sequences within each window.
struct Shuffling
{
    size_t windowChunks = 0;
    size_t windowSamples = 0; ///< A window ends with the chunk that brings it to this many samples.
    uint64_t seed = 0;

    bool IsOn() const { return windowChunks != 0 || windowSamples != 0; }
};

class SampleOrder
{
public:
    /// The summaries must outlive this object.
    SampleOrder(std::span<const ChunkSummary> chunks, const Shuffling& shuffling);

    /// The size of one sweep, in each unit.
    const Cursor& Sweep() const { return m_sweep; }

    /// Returns the sequence at a place. This is fast as long as successive places are in the same window.
    SequenceIndex At(size_t place);

    /// These two describe the window that the last call of At used.
    bool WindowHas(size_t place) const { return place >= m_window.begin.sequences && place < m_window.end.sequences; }
    const std::vector<uint32_t>& WindowChunks() const { return m_window.chunks; }

    /// Finds the start of the window that contains a point. It uses only the summaries, and loads no chunk.
    Cursor StartOfWindowAt(size_t Cursor::* unit, size_t count) const { return FindWindow(unit, count).begin; }

private:
    struct WindowSpan
    {
        Cursor begin;
        Cursor end;
        std::vector<uint32_t> chunks;
    };

    WindowSpan FindWindow(size_t Cursor::* unit, size_t count) const;
    void LoadWindowAt(size_t place);

    std::span<const ChunkSummary> m_chunks;
    Shuffling m_shuffling;
    Cursor m_sweep;
    WindowSpan m_window;
    std::vector<SequenceIndex> m_shuffled;
};
} // namespace lockstep
