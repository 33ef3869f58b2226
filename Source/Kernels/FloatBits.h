// Operations on the bits of floating-point numbers. They use integer arithmetic, which vectorizes on any processor.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace lockstep
{
/// Rounds to the nearest bfloat16, with ties to even.
[[gnu::always_inline]] inline uint16_t NearestBFloat16(float number)
{
    const auto bits = std::bit_cast<uint32_t>(number);
    const bool isNan = (bits & 0x7FFFFFFFU) > 0x7F800000U; // Rounding could turn a NaN into another value.
    return static_cast<uint16_t>((isNan ? 0x7FC00000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

[[gnu::always_inline]] inline float FromBFloat16(uint16_t bits)
{
    return std::bit_cast<float>(uint32_t{bits} << 16);
}

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;

/// Returns a word whose top bit is set if the number is infinite or NaN; the other bits mean nothing. Adding 1 to the
/// exponent carries into the top bit only if the exponent is all ones.
template <typename T>
[[gnu::always_inline]] inline BitsOf<T> SignIfNonFinite(T number)
{
    constexpr auto exponent = std::bit_cast<BitsOf<T>>(std::numeric_limits<T>::infinity());
    constexpr auto one = std::bit_cast<BitsOf<T>>(std::numeric_limits<T>::min());
    return (std::bit_cast<BitsOf<T>>(number) & exponent) + one;
}

template <typename T>
[[gnu::always_inline]] inline bool AreFinite(const T* numbers, size_t count)
{
    BitsOf<T> signs = 0;
#pragma omp simd reduction(| : signs)
    for (size_t i = 0; i < count; ++i)
        signs |= SignIfNonFinite(numbers[i]);
    return std::countl_zero(signs) != 0;
}
} // namespace lockstep
