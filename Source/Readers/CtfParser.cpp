#include "Readers/CtfParser.h"

#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Readers/LineReader.h"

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

class Parser
{
public:
    Parser(const std::string& path, const std::vector<StreamFormat>& streams) : m_lines(path), m_formats(streams) {}

    std::vector<Chunk> Run(size_t chunkBytes)
    {
        std::vector<Chunk> chunks;
        Chunk chunk = NewChunk();
        size_t chunkStart = 0;
        for (bool more = true; more;)
        {
            const std::optional<std::string_view> line = m_lines.Next();
            more = line.has_value();
            if (more && ParseLine(*line, chunk))
                ++chunk.samples;
            if (chunk.samples != 0 && (!more || m_lines.Offset() - chunkStart >= chunkBytes))
            {
                for (StreamSamples& stream : chunk.streams)
                    stream.values.shrink_to_fit();
                chunks.push_back(std::exchange(chunk, NewChunk()));
                chunkStart = m_lines.Offset();
            }
        }
        return chunks;
    }

private:
    Chunk NewChunk() const { return {0, std::vector<StreamSamples>(m_formats.size())}; }

    template <typename... Arguments>
    [[noreturn]] void Fault(fmt::format_string<Arguments...> format, Arguments&&... arguments) const
    {
        ThrowRuntimeError("{}: {}", m_lines.Where(), fmt::format(format, std::forward<Arguments>(arguments)...));
    }

    void WarnOnce(bool& hasWarned, const StreamFormat& stream, std::string_view problem) const
    {
        if (!std::exchange(hasWarned, true))
            Log(CNTK::TraceLevel::Warning, fmt::format("{}: stream '{}' {}; later cases are not reported",
                                                       m_lines.Where(), stream.nameInFile, problem));
    }

    // Returns false for a line with nothing but blanks and comments.
    bool ParseLine(std::string_view line, Chunk& chunk)
    {
        if (line.find('\0') != std::string_view::npos)
            Fault("the line has a NUL byte: a CTF file is plain UTF-8 text, not UTF-16, compressed or binary");
        if (line.find('\r') != std::string_view::npos)
            Fault("the line has a carriage return inside it: lines must end in LF or CRLF");

        size_t bar = line.find('|');
        const std::optional<uint64_t> id = ParseSequenceId(line.substr(0, bar));
        bool hasData = id.has_value();
        m_seen.assign(m_formats.size(), false);
        while (bar != std::string_view::npos)
        {
            const size_t start = bar + 1;
            bar = line.find('|', start);
            const std::string_view field = line.substr(start, bar - start);
            if (field.starts_with('#'))
                continue;
            hasData = true;
            ParseField(field, chunk);
        }
        if (!hasData)
            return false;

        RequireNewSequence(id);
        for (size_t i = 0; i < m_formats.size(); ++i)
            if (!m_seen[i])
                Fault("stream '{0}' is missing: expected '|{0}' in {1}", m_formats[i].nameInFile, Quoted(line));
        return true;
    }

    std::optional<uint64_t> ParseSequenceId(std::string_view prefix) const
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

    // As in CNTK, ids count only if the first sample has one.
    void RequireNewSequence(std::optional<uint64_t> id)
    {
        if (m_lastId && (!id || id == m_lastId))
            ThrowNotSupportedYet(fmt::format("{}: a sequence of several lines", m_lines.Where()));
        if (std::exchange(m_isFirstSample, false) || m_lastId)
            m_lastId = id;
    }

    void ParseField(std::string_view field, Chunk& chunk)
    {
        if (field.empty() || IsBlank(field.front()))
            Fault("a stream name must follow '|' directly");
        const std::string_view name = TakeWord(field);
        const auto stream =
            static_cast<size_t>(std::ranges::find(m_formats, name, &StreamFormat::nameInFile) - m_formats.begin());
        if (stream == m_formats.size())
            return;
        if (m_seen[stream])
            Fault("stream '{}' appears twice", name);
        m_seen[stream] = true;
        if (m_formats[stream].isSparse)
            ParseSparse(m_formats[stream], field, chunk.streams[stream]);
        else
            ParseDense(m_formats[stream], field, chunk.streams[stream].values);
    }

    void ParseDense(const StreamFormat& stream, std::string_view text, std::vector<float>& values)
    {
        const size_t start = values.size();
        for (std::string_view word = TakeWord(text); !word.empty(); word = TakeWord(text))
            values.push_back(ParseNumber(stream, word));
        const size_t count = values.size() - start;
        if (count > stream.dimension)
            Fault("stream '{}' has {} values, expected {}", stream.nameInFile, count, stream.dimension);
        if (count < stream.dimension)
            WarnOnce(m_hasWarnedOfPadding, stream,
                     fmt::format("has {} values, expected {}, and is padded with zeros", count, stream.dimension));
        values.resize(start + stream.dimension);
    }

    void ParseSparse(const StreamFormat& stream, std::string_view text, StreamSamples& samples)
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

    float ParseNumber(const StreamFormat& stream, std::string_view word)
    {
        const size_t signLength = word.starts_with('+') || word.starts_with('-') ? 1 : 0;
        const char first = signLength < word.size() ? word[signLength] : ' ';
        float value = 0;
        // fast_float takes no plus sign, and would take "nan" and "inf".
        const bool looksNumeric = first == '.' || (first >= '0' && first <= '9');
        if (!looksNumeric || fast_float::from_chars(word.begin() + signLength, word.end(), value).ptr != word.end())
            Fault("stream '{}' has {}, which is not a number{}", stream.nameInFile, Quoted(word),
                  HintFor(stream, word));
        if (std::isinf(value))
            WarnOnce(m_hasWarnedOfOverflow, stream,
                     fmt::format("has {}, which is too large for a float and reads as infinity", Quoted(word)));
        return word.front() == '-' ? -value : value;
    }

    static std::string_view HintFor(const StreamFormat& stream, std::string_view word)
    {
        if (word.find(',') != std::string_view::npos)
            return ": separate values with spaces, and write decimals with a point";
        if (word.find(':') != std::string_view::npos && !stream.isSparse)
            return ": declare the stream as sparse to read index:value";
        return "";
    }

    LineReader m_lines;
    const std::vector<StreamFormat>& m_formats;
    std::vector<bool> m_seen;
    std::optional<uint64_t> m_lastId;
    bool m_isFirstSample = true;
    bool m_hasWarnedOfPadding = false;
    bool m_hasWarnedOfOverflow = false;
};
} // namespace

std::vector<Chunk> ParseCtf(const std::string& path, const std::vector<StreamFormat>& streams, size_t chunkBytes)
{
    std::vector<Chunk> chunks = Parser(path, streams).Run(chunkBytes);
    if (chunks.empty())
        ThrowRuntimeError("{}: the file has no samples", path);
    return chunks;
}
} // namespace lockstep
