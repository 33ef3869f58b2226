// Counter-based random numbers (Philox4x32-10). Each number is a pure function of a seed, a sample's position and an
// index, so every rank, thread and device computes the same one.
#pragma once

#include <array>
#include <cstdint>

namespace lockstep
{
using RandomWords = std::array<uint32_t, 4>;

/// The random words for elements 4 * block to 4 * block + 3 of the sample at `position`.
inline RandomWords RandomBlock(uint64_t seed, uint64_t position, uint64_t block)
{
    const auto low = [](uint64_t word) { return static_cast<uint32_t>(word); };
    RandomWords words{low(block), low(block >> 32), low(position), low(position >> 32)};
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round)
    {
        const uint64_t first = uint64_t{0xD2511F53} * words[0];
        const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
        words = {low(second >> 32) ^ words[1] ^ (low(seed) + round * 0x9E3779B9U), low(second),
                 low(first >> 32) ^ words[3] ^ (low(seed >> 32) + round * 0xBB67AE85U), low(first)};
    }
    return words;
}

/// Converts a random word to a number in [0, 1). It keeps 24 bits, so that float and double get the same number.
inline float UnitInterval(uint32_t word)
{
    return static_cast<float>(word >> 8) * 0x1p-24F;
}
} // namespace lockstep
