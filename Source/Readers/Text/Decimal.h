// Converts a decimal number that PlainNumbers.cpp has already checked. It handles eight digits at a time in a 64-bit
// word, without branching on the number's length.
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

/// Up to eight digits, one in each byte. The first digit is in the lowest byte, and unused bytes are zero.
struct Digits
{
    uint64_t bytes;
    unsigned count;
};

[[gnu::always_inline]] inline uint64_t EightAt(const char* text)
{
    uint64_t word = 0;
    std::memcpy(&word, text, sizeof word);
    return word;
}

/// Returns a word with only bit 4 of the first non-digit byte set, or 0 if all eight bytes are digits. Among the
/// characters in and after a checked number, only digits have bit 4 set and bit 6 clear.
[[gnu::always_inline]] inline uint64_t FirstOther(uint64_t word)
{
    const uint64_t others = (~word | word >> 2) & 0x1010101010101010;
    return others & -others;
}

/// Turns the result of FirstOther into a mask of all the bytes before the one that it marks.
[[gnu::always_inline]] inline uint64_t BytesBefore(uint64_t other)
{
    return (other >> 4) - 1;
}

[[gnu::always_inline]] inline Digits DigitsAt(const char* text)
{
    const uint64_t word = EightAt(text);
    const uint64_t other = FirstOther(word);
    return {word & BytesBefore(other) & 0x0F0F0F0F0F0F0F0F, static_cast<unsigned>(std::countr_zero(other)) / 8};
}

[[gnu::always_inline]] inline int32_t ValueOfFour(uint32_t digits)
{
    const uint32_t pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF;
    return static_cast<int32_t>((pairs & 0xFFFF) * 100 + (pairs >> 16));
}

/// Converts an unsigned number. `word` holds the eight bytes from its first character, and `shifted` the eight from its
/// second. Returns NaN if the number has an exponent or more than seven digits. There are no branches, so the compiler
/// can vectorize a loop that calls this.
[[gnu::always_inline]] inline float ConvertShort(uint64_t word, uint64_t shifted)
{
    const uint64_t afterWhole = FirstOther(word);
    const uint64_t whole = BytesBefore(afterWhole);
    const uint64_t point = afterWhole & word >> 1 & word << 3; // Here only '.' has both bits 5 and 1 set.
    const uint64_t joined = word ^ ((word ^ shifted) & ~BytesBefore(point));
    const uint64_t end = FirstOther(joined);
    const uint64_t exponent = end & joined >> 2 & joined << 4; // Here only 'e' and 'E' have bits 6 and 0 set.

    // The digits and the power of ten are both exact in a float, so their quotient is correctly rounded.
    const auto ofSeven = [](uint64_t digits) {
        return static_cast<float>(ValueOfFour(static_cast<uint32_t>(digits << 8)) * 10000 +
                                  ValueOfFour(static_cast<uint32_t>(digits >> 24)));
    };
    const float quotient =
        ofSeven(joined & BytesBefore(end) & 0x0F0F0F0F0F0F0F0F) / ofSeven((whole ^ whole >> 8) & 0x0101010101010101);
    const auto isUndecided = static_cast<uint32_t>(((end ^ exponent) - 1) >> 63);
    return std::bit_cast<float>(std::bit_cast<uint32_t>(quotient) | -isUndecided);
}

[[gnu::always_inline]] inline int64_t ValueOfEight(uint64_t digits)
{
    const uint64_t pairs = (digits * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    const uint64_t fours = (pairs * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    return static_cast<int64_t>(fours * (1 + (uint64_t{10000} << 32)) >> 32);
}

/// Returns the float nearest to the number, or NaN in the rare cases in which arithmetic in double cannot decide it.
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

    // The double may be wrong in its last few bits. That changes the result only if it lies almost halfway between two
    // floats.
    constexpr uint64_t droppedBits = (uint64_t{1} << 29) - 1;
    constexpr uint64_t margin = 64;
    if (((std::bit_cast<uint64_t>(value) - droppedBits / 2 + margin) & droppedBits) <= 2 * margin)
        return undecided;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) | sign);
}
} // namespace lockstep::decimal
