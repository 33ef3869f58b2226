// The text is processed in blocks of 64 bytes. Each class of character becomes a 64-bit mask, and the grammar is
// checked with bit operations on the masks. Highway includes this file once for each instruction set.
#include "Readers/Text/PlainNumbers.h"

#include "Readers/Text/Decimal.h"

#include <fast_float/fast_float.h>

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Readers/Text/PlainNumbers.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::plain::HWY_NAMESPACE
{
namespace
{
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t BlockBytes = 64;
constexpr size_t BatchWords = 256;
constexpr size_t Declined = SIZE_MAX;

// The masks of one block. Bytes past the end of the text count as blanks, and the last block has at least one of them.
class Block
{
public:
    HWY_INLINE Block(std::string_view text, size_t offset)
        : m_bytes(reinterpret_cast<const int8_t*>(text.data() + offset)),
          m_inside(text.size() - offset >= BlockBytes ? ~uint64_t{0} : (uint64_t{1} << (text.size() - offset)) - 1)
    {
    }

    HWY_INLINE uint64_t Between(char first, char last) const
    {
        const hn::CappedTag<int8_t, BlockBytes> tag;
        uint64_t mask = 0;
        for (size_t i = 0; i < BlockBytes; i += hn::Lanes(tag))
        {
            const auto bytes = hn::LoadU(tag, m_bytes + i);
            const auto matches = first == last ? hn::Eq(bytes, hn::Set(tag, static_cast<int8_t>(first)))
                                               : hn::And(hn::Gt(bytes, hn::Set(tag, static_cast<int8_t>(first - 1))),
                                                         hn::Lt(bytes, hn::Set(tag, static_cast<int8_t>(last + 1))));
            uint64_t bits = 0;
            hn::StoreMaskBits(tag, matches, reinterpret_cast<uint8_t*>(&bits));
            mask |= bits << i;
        }
        return mask & m_inside;
    }

    HWY_INLINE uint64_t Equal(char character) const { return Between(character, character); }
    HWY_INLINE uint64_t Digits() const { return Between('0', '9'); }
    HWY_INLINE uint64_t Blanks() const { return Equal(' ') | Equal('\t') | ~m_inside; }

private:
    const int8_t* m_bytes;
    uint64_t m_inside;
};

// Shifts the masks of successive blocks forward by `Bytes` positions, and carries the overflow into the next block.
template <unsigned Bytes = 1>
struct After
{
    uint64_t carry = 0;

    HWY_INLINE uint64_t operator()(uint64_t mask)
    {
        const uint64_t moved = mask << Bytes | carry;
        carry = mask >> (BlockBytes - Bytes);
        return moved;
    }
};

// Finds the ends of marked runs of digits, across blocks. Adding a run's first bit to the mask of digits clears the run
// and sets the bit after it.
struct ThroughRuns
{
    uint64_t carry = 0;

    HWY_INLINE uint64_t operator()(uint64_t digits, uint64_t firsts)
    {
        const uint64_t sum = digits + firsts;
        const uint64_t total = sum + carry;
        carry = static_cast<uint64_t>(sum < digits) | static_cast<uint64_t>(total < sum);
        return total;
    }
};

// Counts the numbers if all are unsigned integers of up to four digits, such as pixels. Otherwise returns Declined.
size_t CountSmallIntegers(std::string_view text)
{
    size_t count = 0;
    After afterDigit;
    After<2> afterPair;
    After afterFour;
    for (size_t offset = 0; offset <= text.size(); offset += BlockBytes)
    {
        const Block block(text, offset);
        const uint64_t digits = block.Digits();
        const uint64_t pairs = digits & afterDigit(digits);
        if ((~(digits | block.Blanks()) | (digits & afterFour(pairs & afterPair(pairs)))) != 0)
            return Declined;
        count += hwy::PopCount(digits & ~pairs);
    }
    return count;
}

// The first loop stores the last four bytes of each number in `values`. The second loop, which the compiler vectorizes,
// converts them in place.
void ConvertSmallIntegers(std::string_view text, size_t count, float* values)
{
    float* next = values;
    After afterDigit;
    for (size_t offset = 0; offset <= text.size(); offset += BlockBytes)
    {
        const uint64_t digits = Block(text, offset).Digits();
        for (uint64_t ends = afterDigit(digits) & ~digits; ends != 0; ends &= ends - 1)
            std::memcpy(next++, text.data() + offset + hwy::Num0BitsBelowLS1Bit_Nonzero64(ends) - 4, 4);
    }
    for (size_t i = 0; i < count; ++i)
    {
        uint32_t word = 0;
        std::memcpy(&word, values + i, sizeof word);
        uint32_t others = ~word & 0x10101010;
        others |= others >> 8;
        others |= others >> 16;
        const uint32_t digits = word & 0x0F0F0F0F & ~(others - (others >> 4));
        values[i] = static_cast<float>(decimal::ValueOfFour(digits));
    }
}

// Counts the numbers, or returns Declined unless all have the form: sign? digits (. digits)? (e sign? digits)?
// A number must have fewer than 24 digits in a row and an exponent below 10, which guarantees that it is finite.
size_t CountDecimals(std::string_view text)
{
    size_t count = 0;
    After<> afterWord, afterDigit, afterSign, afterPoint, afterE, afterPlus, afterMinus, afterNonzero;
    After<2> afterTwo;
    After<4> afterFour;
    After<8> afterEight, afterSixteen;
    ThroughRuns throughFractions, throughPositive, throughNegative;
    for (size_t offset = 0; offset <= text.size(); offset += BlockBytes)
    {
        const Block block(text, offset);
        const uint64_t words = ~block.Blanks();
        const uint64_t digits = block.Digits();
        const uint64_t points = block.Equal('.');
        const uint64_t minuses = block.Equal('-');
        const uint64_t signs = minuses | block.Equal('+');
        const uint64_t es = block.Equal('e') | block.Equal('E');
        const uint64_t firsts = words & ~afterWord(words);
        const uint64_t pastDigit = afterDigit(digits);
        const uint64_t pastPoint = afterPoint(points);
        const uint64_t pastE = afterE(es);

        uint64_t wrong = words & ~(digits | points | signs | es);
        wrong |= signs & ~(firsts | pastE);
        wrong |= (points | es) & ~pastDigit;
        wrong |= (afterSign(signs) | pastPoint | (pastE & ~signs)) & ~digits;
        wrong |= throughFractions(digits, pastPoint & digits) & points;

        const uint64_t positive = throughPositive(digits, (pastE | afterPlus(pastE & signs & ~minuses)) & digits);
        const uint64_t negative = throughNegative(digits, afterMinus(pastE & minuses) & digits);
        wrong |= (positive | negative) & (points | es);
        wrong |= afterNonzero(digits & ~positive & ~block.Equal('0')) & digits;

        const uint64_t twos = digits & pastDigit;
        const uint64_t fours = twos & afterTwo(twos);
        const uint64_t eights = fours & afterFour(fours);
        const uint64_t sixteens = eights & afterEight(eights);
        if ((wrong | (sixteens & afterSixteen(sixteens))) != 0)
            return Declined;
        count += hwy::PopCount(firsts);
    }
    return count;
}

HWY_NOINLINE float ConvertExactly(const char* first, const char* end)
{
    float value = 0;
    fast_float::from_chars(first + (*first == '+' ? 1 : 0), end, value);
    return value;
}

// If the numbers are short on average, a vectorized loop converts them first, and leaves NaN for those that it cannot.
HWY_NOINLINE void ConvertBatch(const char* const* firsts, size_t count, const char* end, bool areShort, float* values)
{
    if (areShort)
    {
        std::array<uint64_t, BatchWords> words;
        std::array<uint64_t, BatchWords> shifted;
        std::array<uint32_t, BatchWords> signs;
        for (size_t i = 0; i < count; ++i)
        {
            const char* digits = firsts[i] + static_cast<size_t>(*firsts[i] < '0');
            words[i] = decimal::EightAt(digits);
            shifted[i] = decimal::EightAt(digits + 1);
            signs[i] = static_cast<uint32_t>(*firsts[i] == '-');
        }
        for (size_t i = 0; i < count; ++i)
            values[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(decimal::ConvertShort(words[i], shifted[i])) |
                                             signs[i] << 31);
    }
    for (size_t i = 0; i < count; ++i)
        if (!areShort || std::isnan(values[i]))
        {
            const float value = decimal::Convert(firsts[i]);
            values[i] = std::isnan(value) ? ConvertExactly(firsts[i], end) : value;
        }
}

void ConvertDecimals(std::string_view text, size_t count, float* values)
{
    constexpr size_t shortBytes = 10; // Includes a sign and a blank.
    const bool areShort = text.size() <= count * shortBytes;
    std::array<const char*, BatchWords> firsts;
    size_t found = 0;
    After afterWord;
    for (size_t offset = 0; offset < text.size(); offset += BlockBytes)
    {
        const uint64_t words = ~Block(text, offset).Blanks();
        for (uint64_t starts = words & ~afterWord(words); starts != 0; starts &= starts - 1)
            firsts[found++] = text.data() + offset + hwy::Num0BitsBelowLS1Bit_Nonzero64(starts);
        if (found + BlockBytes / 2 <= BatchWords && offset + BlockBytes < text.size())
            continue;
        ConvertBatch(firsts.data(), found, text.data() + text.size(), areShort, values);
        values += std::exchange(found, 0);
    }
}
} // namespace

bool Read(std::string_view text, size_t count, float* values)
{
    const size_t integers = CountSmallIntegers(text);
    if ((integers != Declined ? integers : CountDecimals(text)) != count)
        return false;
    if (values && integers != Declined)
        ConvertSmallIntegers(text, count, values);
    else if (values)
        ConvertDecimals(text, count, values);
    return true;
}
} // namespace lockstep::plain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep
{
namespace plain
{
HWY_EXPORT(Read);

bool Dispatch(std::string_view text, size_t count, float* values)
{
    return HWY_DYNAMIC_DISPATCH(Read)(text, count, values);
}
} // namespace plain

bool ReadPlainNumbers(std::string_view text, size_t count, float* values)
{
    return plain::Dispatch(text, count, values);
}
} // namespace lockstep
#endif
