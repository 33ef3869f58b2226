#include "Readers/Text/CtfLine.h"

#include "Readers/Binary/CbfLayout.h"

#include <algorithm>
#include <charconv>

namespace lockstep
{
namespace
{
constexpr auto IsCtfBlank = [](char c) { return c == ' ' || c == '\t'; };
} // namespace

std::string_view TakeWord(std::string_view& text)
{
    const auto* begin = std::find_if_not(text.begin(), text.end(), IsCtfBlank);
    const auto* end = std::find_if(begin, text.end(), IsCtfBlank);
    text = {end, text.end()};
    return {begin, end};
}

bool ParseWhole(std::string_view word, uint64_t& number)
{
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    return error == std::errc() && end == word.end();
}

void CtfLine::Split(std::string_view line)
{
    text = line;
    fields.clear();
    id.reset();
    size_t bar = line.find('|');
    const std::string_view prefix = line.substr(0, bar);
    std::string_view rest = prefix;
    const std::string_view word = TakeWord(rest);
    if (uint64_t number = 0; !word.empty() && ParseWhole(word, number))
        id = number;

    if (line.find('\0') != std::string_view::npos)
        ThrowLineFault("the line has a NUL byte: a CTF file is plain UTF-8 text, not UTF-16, compressed or binary{}",
                       line.starts_with(CbfMagic) ? "; this is a CBF file, for CBFDeserializer or CNTKBinaryReader"
                                                  : "");
    if (line.find('\r') != std::string_view::npos)
        ThrowLineFault("the line has a carriage return inside it: lines must end in LF or CRLF");
    if (!word.empty() && (!id || !TakeWord(rest).empty()))
        ThrowLineFault("expected '|' and a stream name, or a sequence id before them, but found {}{}", Quoted(prefix),
                       prefix.find_first_of(",;") == std::string_view::npos
                           ? ""
                           : ": this looks like CSV, but a CTF line is like '|x 1 2 |y 0'. TableDeserializer and "
                             "UCIFastReader read CSV as it is");

    while (bar != std::string_view::npos)
    {
        const size_t start = bar + 1;
        bar = line.find('|', start);
        std::string_view field = line.substr(start, bar - start);
        if (field.empty() || IsCtfBlank(field.front()))
            ThrowLineFault("a stream name must follow '|' directly, but the line has {}",
                           Quoted(line.substr(start - 1, field.size() + 1)));
        if (field.front() == '#')
            continue;
        const std::string_view name = TakeWord(field);
        fields.push_back({name, field});
    }
}
} // namespace lockstep
