// Decodes base 64.
#include "Readers/Images/Decoding.h"

#include "Base/Errors.h"
#include "Readers/Quoted.h"

#include <array>
#include <cstdint>

namespace lockstep
{
std::string FromBase64(std::string_view text)
{
    static constexpr std::array<int8_t, 256> digits = [] {
        constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        std::array<int8_t, 256> table{};
        table.fill(-1);
        for (size_t digit = 0; digit < alphabet.size(); ++digit)
            table[static_cast<uint8_t>(alphabet[digit])] = static_cast<int8_t>(digit);
        table['-'] = table['+'];
        table['_'] = table['/'];
        return table;
    }();

    while (text.ends_with('='))
        text.remove_suffix(1);
    std::string bytes(text.size() * 3 / 4, '\0');
    char* next = bytes.data();
    uint32_t bits = 0;
    for (size_t i = 0; i < text.size(); ++i)
    {
        const int8_t digit = digits[static_cast<uint8_t>(text[i])];
        if (digit < 0)
            ThrowRuntimeError("it is not base 64, from {} on", Quoted(text.substr(i)));
        bits = bits << 6 | static_cast<uint8_t>(digit);
        if (i % 4 != 0)
            *next++ = static_cast<char>(bits >> (6 - i % 4 * 2));
    }
    return bytes;
}
} // namespace lockstep
