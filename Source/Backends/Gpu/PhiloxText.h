// The random numbers of Kernels/Philox.h for GPU kernels. That header needs the standard library, which NVRTC lacks.
#pragma once

namespace lockstep::gpu
{
constexpr const char* PhiloxText = R"(
inline void RandomBlock(Index seed, Index position, Index block, unsigned (&words)[4])
{
    words[0] = unsigned(block), words[1] = unsigned(block >> 32);
    words[2] = unsigned(position), words[3] = unsigned(position >> 32);
    unsigned low = unsigned(seed), high = unsigned(seed >> 32);
    for (int round = 0; round < 10; ++round, low += 0x9E3779B9U, high += 0xBB67AE85U)
    {
        const Index first = 0xD2511F53ULL * words[0], second = 0xCD9E8D57ULL * words[2];
        words[0] = unsigned(second >> 32) ^ words[1] ^ low;
        words[1] = unsigned(second);
        words[2] = unsigned(first >> 32) ^ words[3] ^ high;
        words[3] = unsigned(first);
    }
}

inline float UnitInterval(unsigned word) { return static_cast<float>(word >> 8) / 16777216.0F; }
)";
} // namespace lockstep::gpu
