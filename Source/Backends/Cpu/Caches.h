// The sizes of this processor's data caches and registers, from which kernels derive their block sizes.
//
// Processors with one instruction set should give the same bits, whatever their caches. So a cache size may decide how
// many rows, columns or images a block has, but never where a sum is cut, or which algorithm computes it.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>

namespace lockstep::cpu
{
constexpr size_t CacheLineBytes = 64;

/// The gap to leave between the memory that two threads keep writing. A core prefetches about this far past what it
/// uses, and would take those lines away from the other.
constexpr size_t ThreadGapBytes = 4096;

/// The number of vector registers of the instruction set whose vectors have this size: 32 for AVX-512 and NEON.
constexpr size_t VectorRegisters([[maybe_unused]] size_t vectorBytes)
{
#if defined(__aarch64__)
    return 32;
#else
    return vectorBytes == 64 ? 32 : 16;
#endif
}

/// The bytes in each cache of one core.
struct CacheSizes
{
    size_t level1 = size_t{32} << 10;
    size_t level2 = size_t{512} << 10;
};

/// A size that the system does not report keeps its default. A virtual machine may report any size, hence the limits.
inline const CacheSizes& Caches()
{
    static const CacheSizes caches = [] {
        CacheSizes sizes;
#ifdef _SC_LEVEL1_DCACHE_SIZE
        if (const long bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
            sizes.level1 = static_cast<size_t>(std::clamp(bytes, 16L << 10, 128L << 10));
        if (const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
            sizes.level2 = static_cast<size_t>(std::clamp(bytes, 256L << 10, 2L << 20));
#endif
        return sizes;
    }();
    return caches;
}
} // namespace lockstep::cpu
