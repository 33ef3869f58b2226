// Which sample is at each position of an endless series of sweeps. It depends on the seed alone, never on the ranks.
#pragma once

#include "Base/Arithmetic.h"

#include <cstdint>
#include <vector>

namespace lockstep
{
/// With a window, each sweep shuffles the chunks, and then the samples within each window of consecutive chunks.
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
    struct Sample
    {
        uint32_t chunk;
        uint32_t index;

        auto operator<=>(const Sample&) const = default;
    };

    SampleOrder(std::vector<size_t> chunkSizes, const Shuffling& shuffling);

    size_t SweepSize() const { return m_sweepSize; }

    /// Quick while the positions stay within one window.
    Sample At(size_t position);

private:
    void LoadWindowAt(size_t position);

    std::vector<size_t> m_chunkSizes;
    Shuffling m_shuffling;
    size_t m_sweepSize;
    Range m_windowPositions;
    std::vector<Sample> m_window;
};
} // namespace lockstep
