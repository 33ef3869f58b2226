#include "Readers/CtfLines.h"

#include "Base/Worker.h"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace lockstep
{
namespace
{
bool IsBlank(char c)
{
    return c == ' ' || c == '\t';
}

// Removes the next word from `text`. It is empty if there is none.
std::string_view TakeWord(std::string_view& text)
{
    const auto* begin = std::find_if_not(text.begin(), text.end(), IsBlank);
    const auto* end = std::find_if(begin, text.end(), IsBlank);
    text = {end, text.end()};
    return {begin, end};
}

// Short, and safe to print whatever the file holds.
std::string Quoted(std::string_view text)
{
    constexpr size_t longest = 40;
    const std::string escaped = fmt::format("{:?}", text.substr(0, longest));
    return fmt::format("'{}{}'", escaped.substr(1, escaped.size() - 2), text.size() > longest ? "..." : "");
}

template <typename Integer>
bool ParseWhole(std::string_view word, Integer& number)
{
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    return error == std::errc() && end == word.end();
}

std::string_view HintFor(const StreamFormat& stream, std::string_view word)
{
    if (word.find(',') != std::string_view::npos)
        return ": separate values with spaces, and write decimals with a point";
    if (word.find(':') != std::string_view::npos && !stream.isSparse)
        return ": declare the stream as sparse to read index:value";
    return "";
}
} // namespace

void CtfLines::WarnOnce(bool& hasWarned, std::string_view problem) const
{
    if (!std::exchange(hasWarned, true))
        Log(CNTK::TraceLevel::Warning, fmt::format("{}: {}; later cases are not reported", m_lines.Where(), problem));
}

bool CtfLines::Next()
{
    const std::optional<std::string_view> line = m_lines.Next();
    if (!line)
        return false;
    m_line = *line;
    if (m_line.find('\0') != std::string_view::npos)
        Fault("the line has a NUL byte: a CTF file is plain UTF-8 text, not UTF-16, compressed or binary");
    if (m_line.find('\r') != std::string_view::npos)
        Fault("the line has a carriage return inside it: lines must end in LF or CRLF");

    size_t bar = m_line.find('|');
    m_id = ParseSequenceId(m_line.substr(0, bar));
    m_fields.clear();
    while (bar != std::string_view::npos)
    {
        const size_t start = bar + 1;
        bar = m_line.find('|', start);
        if (const std::string_view field = m_line.substr(start, bar - start); !field.starts_with('#'))
            m_fields.push_back(field);
    }
    return true;
}

const std::vector<bool>& CtfLines::AppendTo(Chunk& chunk)
{
    m_has.assign(m_formats.size(), false);
    for (const std::string_view field : m_fields)
        ParseField(field, chunk);
    return m_has;
}

void CtfLines::ReportMissing(const StreamFormat& stream) const
{
    Fault("stream '{0}' is missing: expected '|{0}' in {1}", stream.nameInFile, Quoted(m_line));
}

std::optional<uint64_t> CtfLines::ParseSequenceId(std::string_view prefix) const
{
    std::string_view rest = prefix;
    const std::string_view word = TakeWord(rest);
    if (word.empty())
        return std::nullopt;
    uint64_t id = 0;
    if (!ParseWhole(word, id) || !TakeWord(rest).empty())
        Fault("expected '|' and a stream name, or a sequence id before them, but found {}", Quoted(prefix));
    return id;
}

void CtfLines::ParseField(std::string_view field, Chunk& chunk)
{
    if (field.empty() || IsBlank(field.front()))
        Fault("a stream name must follow '|' directly");
    const std::string_view name = TakeWord(field);
    const auto stream =
        static_cast<size_t>(std::ranges::find(m_formats, name, &StreamFormat::nameInFile) - m_formats.begin());
    if (stream == m_formats.size())
        return;
    if (m_has[stream])
        Fault("stream '{}' appears twice", name);
    m_has[stream] = true;
    if (m_formats[stream].isSparse)
        ParseSparse(m_formats[stream], field, chunk.streams[stream]);
    else
        ParseDense(m_formats[stream], field, chunk.streams[stream].values);
}

void CtfLines::ParseDense(const StreamFormat& stream, std::string_view text, std::vector<float>& values)
{
    const size_t start = values.size();
    for (std::string_view word = TakeWord(text); !word.empty(); word = TakeWord(text))
        values.push_back(ParseNumber(stream, word));
    const size_t count = values.size() - start;
    if (count > stream.dimension)
        Fault("stream '{}' has {} values, expected {}", stream.nameInFile, count, stream.dimension);
    if (count < stream.dimension)
        WarnOnce(m_hasWarnedOfPadding, fmt::format("stream '{}' has {} values, expected {}, and is padded with zeros",
                                                   stream.nameInFile, count, stream.dimension));
    values.resize(start + stream.dimension);
}

void CtfLines::ParseSparse(const StreamFormat& stream, std::string_view text, StreamSamples& samples)
{
    for (std::string_view word = TakeWord(text); !word.empty(); word = TakeWord(text))
    {
        const size_t colon = word.find(':');
        size_t index = 0;
        if (colon == std::string_view::npos || !ParseWhole(word.substr(0, colon), index))
            Fault("stream '{}' is sparse and expects index:value, but has {}", stream.nameInFile, Quoted(word));
        if (index >= stream.dimension)
            Fault("stream '{}' has the index {}, expected 0 to {}", stream.nameInFile, index, stream.dimension - 1);
        samples.values.push_back(ParseNumber(stream, word.substr(colon + 1)));
        samples.indices.push_back(static_cast<int>(index));
    }
    samples.starts.push_back(samples.values.size());
}

float CtfLines::ParseNumber(const StreamFormat& stream, std::string_view word)
{
    const size_t signLength = word.starts_with('+') || word.starts_with('-') ? 1 : 0;
    const char first = signLength < word.size() ? word[signLength] : ' ';
    float value = 0;
    // fast_float takes no plus sign, and would take "nan" and "inf".
    const bool looksNumeric = first == '.' || (first >= '0' && first <= '9');
    if (!looksNumeric || fast_float::from_chars(word.begin() + signLength, word.end(), value).ptr != word.end())
        Fault("stream '{}' has {}, which is not a number{}", stream.nameInFile, Quoted(word), HintFor(stream, word));
    if (std::isinf(value))
        WarnOnce(m_hasWarnedOfOverflow,
                 fmt::format("stream '{}' has {}, which is too large for a float and reads as infinity",
                             stream.nameInFile, Quoted(word)));
    return word.front() == '-' ? -value : value;
}
} // namespace lockstep
