// Which sequence is at each place of an endless series of sweeps. It depends on the seed alone, never on the ranks.
#pragma once

#include "Readers/Chunk.h"

namespace lockstep
{
/// With a window, each sweep shuffles the chunks, and then the sequences within each window of consecutive chunks.
struct Shuffling
{
    size_t windowChunks = 0;
    size_t windowSamples = 0; ///< A window ends with the chunk that reaches this many.
    uint64_t seed = 0;

    bool IsOn() const { return windowChunks != 0 || windowSamples != 0; }
};

struct ChunkSize
{
    size_t sequences;
    size_t samples;
};

class SampleOrder
{
public:
    SampleOrder(std::vector<ChunkSize> chunkSizes, const Shuffling& shuffling);

    /// In sequences.
    size_t SweepSize() const { return m_sweepSize; }

    /// Quick while the places stay within one window.
    SequenceIndex At(size_t place);

private:
    void LoadWindowAt(size_t place);

    std::vector<ChunkSize> m_chunkSizes;
    Shuffling m_shuffling;
    size_t m_sweepSize = 0;
    Range m_windowPlaces;
    std::vector<SequenceIndex> m_window;
};
} // namespace lockstep
