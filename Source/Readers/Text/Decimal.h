// Converts a number that is known to be plain, eight digits at a time and without a branch on its length.
#pragma once

#include <array>
#include <bit>
#include <cfloat>
#include <cstdint>
#include <cstring>
#include <limits>

namespace lockstep::decimal
{
static_assert(std::endian::native == std::endian::little);

constexpr size_t LargestExponent = 60;

// Element i is 10 to the power of i - LargestExponent.
constexpr auto PowersOfTen = [] {
    std::array<double, 2 * LargestExponent + 1> powers{};
    long double power = 1;
    for (size_t i = 0; i <= LargestExponent; ++i, power *= 10)
    {
        powers[LargestExponent + i] = static_cast<double>(power);
        powers[LargestExponent - i] = static_cast<double>(1 / power);
    }
    return powers;
}();

/// Up to eight digits, the first in the lowest byte, with zeros after them.
struct Digits
{
    uint64_t bytes;
    unsigned count;
};

// Of the characters in and after a plain number, only digits have bit 4 without bit 6.
[[gnu::always_inline]] inline Digits DigitsAt(const char* text)
{
    uint64_t word = 0;
    std::memcpy(&word, text, sizeof word);
    const uint64_t others = (~word | word >> 2) & 0x1010101010101010;
    const uint64_t before = ((others & -others) >> 4) - 1;
    return {word & before & 0x0F0F0F0F0F0F0F0F, static_cast<unsigned>(std::countr_zero(others)) / 8};
}

[[gnu::always_inline]] inline int64_t ValueOfEight(uint64_t digits)
{
    const uint64_t pairs = (digits * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    const uint64_t fours = (pairs * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    return static_cast<int64_t>(fours * (1 + (uint64_t{10000} << 32)) >> 32);
}

/// The nearest float, or NaN in the rare case that arithmetic in double cannot tell which that is.
[[gnu::always_inline]] inline float Convert(const char* text)
{
    constexpr float undecided = std::numeric_limits<float>::quiet_NaN();
    const uint32_t sign = static_cast<uint32_t>(*text == '-') << 31;
    text += static_cast<size_t>(*text < '0');
    const Digits whole = DigitsAt(text);
    if (whole.count == 8)
        return undecided;
    text += whole.count;
    text += static_cast<size_t>(*text == '.');
    Digits fraction = DigitsAt(text);
    text += fraction.count;
    const int64_t scaled = ValueOfEight(whole.bytes << (64 - 8 * whole.count)) * 100'000'000;
    double value = static_cast<double>(scaled + ValueOfEight(fraction.bytes)) * 1e-8;

    if (*text > ' ' && *text != '|')
    {
        for (double weight = 1e-16; fraction.count == 8; weight *= 1e-8)
        {
            fraction = DigitsAt(text);
            text += fraction.count;
            value += static_cast<double>(ValueOfEight(fraction.bytes)) * weight;
        }
        if (*text == 'e' || *text == 'E')
        {
            const Digits digits = DigitsAt(text + (text[1] < '0' ? 2 : 1));
            const auto exponent = static_cast<size_t>(ValueOfEight(digits.bytes << (64 - 8 * digits.count)));
            if (digits.count == 8 || exponent > LargestExponent)
                return undecided;
            value *= PowersOfTen[text[1] == '-' ? LargestExponent - exponent : LargestExponent + exponent];
            if (value < 2 * FLT_MIN && value != 0)
                return undecided;
        }
    }

    // The double is off by a few of its last units, which matters only halfway between two floats.
    constexpr uint64_t droppedBits = (uint64_t{1} << 29) - 1;
    constexpr uint64_t margin = 64;
    if (((std::bit_cast<uint64_t>(value) - droppedBits / 2 + margin) & droppedBits) <= 2 * margin)
        return undecided;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) | sign);
}
} // namespace lockstep::decimal
