// Reads a text file line by line, and says where a fault is.
#pragma once

#include "Base/Arithmetic.h"
#include "Readers/InputFile.h"

#include <optional>
#include <string_view>
#include <vector>

namespace lockstep
{
class LineReader
{
public:
    static constexpr size_t LongestLine = size_t{256} << 20;

    /// This many bytes after a line may be read too. The first is CR, LF or NUL.
    static constexpr size_t Slack = 128;

    explicit LineReader(std::string path);

    /// Only a part of the file, whose first line has the given number.
    explicit LineReader(std::shared_ptr<const InputFile> file, Range bytes = {0, SIZE_MAX}, size_t firstLine = 1);

    /// The next line, trimmed. It is valid until the next call.
    std::optional<std::string_view> Next();

    /// Without the CR of a CRLF, or a byte-order mark.
    static std::string_view Trimmed(std::string_view line);

    /// Of the end of the last line.
    size_t Offset() const { return m_bufferOffset + m_lineEnd; }

    /// Of a part of the last line.
    size_t OffsetOf(std::string_view part) const
    {
        return m_bufferOffset + static_cast<size_t>(part.data() - m_buffer.data());
    }

    size_t LineNumber() const { return m_lineNumber; }
    const std::string& Path() const { return m_file->Path(); }

    /// "path:line"
    std::string Where() const;

private:
    std::string_view Buffered() const { return {m_buffer.data(), m_filled}; }
    void RequireWithinLimit(size_t length) const;
    bool Refill();

    std::shared_ptr<const InputFile> m_file;
    std::vector<char> m_buffer;
    size_t m_filled = 0;
    size_t m_bufferOffset;
    size_t m_end;
    size_t m_lineEnd = 0;
    size_t m_lineNumber;
};
} // namespace lockstep
