// The lines of a CTF file, one at a time: 12 |name 1 2 3 |other 4:1
#pragma once

#include "Base/Errors.h"
#include "Readers/Chunk.h"
#include "Readers/LineReader.h"

namespace lockstep
{
class CtfLines
{
public:
    CtfLines(const std::string& path, const std::vector<StreamFormat>& formats) : m_lines(path), m_formats(formats) {}

    /// False at the end of the file.
    bool Next();

    const LineReader& Reader() const { return m_lines; }
    std::optional<uint64_t> Id() const { return m_id; }

    /// False for a line with nothing but blanks and comments.
    bool HasData() const { return m_id || !m_fields.empty(); }

    /// Appends the line's samples, and tells for each stream whether there was one.
    const std::vector<bool>& AppendTo(Chunk& chunk);

    [[noreturn]] void ReportMissing(const StreamFormat& stream) const;
    void WarnOnce(bool& hasWarned, std::string_view problem) const;

private:
    template <typename... Arguments>
    [[noreturn]] void Fault(fmt::format_string<Arguments...> format, Arguments&&... arguments) const
    {
        ThrowRuntimeError("{}: {}", m_lines.Where(), fmt::format(format, std::forward<Arguments>(arguments)...));
    }

    std::optional<uint64_t> ParseSequenceId(std::string_view prefix) const;
    void ParseField(std::string_view field, Chunk& chunk);
    void ParseDense(const StreamFormat& stream, std::string_view text, std::vector<float>& values);
    void ParseSparse(const StreamFormat& stream, std::string_view text, StreamSamples& samples);
    float ParseNumber(const StreamFormat& stream, std::string_view word);

    LineReader m_lines;
    const std::vector<StreamFormat>& m_formats;
    std::string_view m_line;
    std::optional<uint64_t> m_id;
    std::vector<std::string_view> m_fields;
    std::vector<bool> m_has;
    bool m_hasWarnedOfPadding = false;
    bool m_hasWarnedOfOverflow = false;
};
} // namespace lockstep
