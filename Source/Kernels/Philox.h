// Counter-based random numbers (Philox4x32-10). Each number is a pure function of a seed, a sample's position and an
// index, so every rank, thread and device computes the same one.
#pragma once

#include <Random123/philox.h>

#include <cstdint>

namespace lockstep
{
/// The random words for elements 4 * block to 4 * block + 3 of the sample at `position`.
inline philox4x32_ctr_t RandomBlock(uint64_t seed, uint64_t position, uint64_t block)
{
    const auto low = [](uint64_t word) { return static_cast<uint32_t>(word); };
    const philox4x32_ctr_t counter{{low(block), low(block >> 32), low(position), low(position >> 32)}};
    const philox4x32_key_t key{{low(seed), low(seed >> 32)}};
    return philox4x32_R(10, counter, key);
}

/// Converts a random word to a number in [0, 1). It keeps 24 bits, so that float and double get the same number.
inline float UnitInterval(uint32_t word)
{
    return static_cast<float>(word >> 8) * 0x1p-24F;
}
} // namespace lockstep
