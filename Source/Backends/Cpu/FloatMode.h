// The floating-point control register of the current thread, which is MXCSR on x86-64 and FPCR on aarch64.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lockstep::cpu
{
#if defined(__x86_64__)
/// The bits that make denormal operands and results zero.
constexpr uint64_t FlushesDenormals = 0x8040;

inline uint64_t FloatMode()
{
    return _mm_getcsr();
}

inline void SetFloatMode(uint64_t mode)
{
    _mm_setcsr(static_cast<unsigned>(mode));
}
#elif defined(__aarch64__)
constexpr uint64_t FlushesDenormals = uint64_t{1} << 24;

inline uint64_t FloatMode()
{
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

inline void SetFloatMode(uint64_t mode)
{
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#error "Lockstep supports only x86-64 and aarch64"
#endif
} // namespace lockstep::cpu
