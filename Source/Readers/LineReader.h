// Reads a text file line by line, and says where a fault is.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep
{
class LineReader
{
public:
    static constexpr size_t LongestLine = size_t{256} << 20;

    explicit LineReader(std::string path);

    /// The next line, without its LF or CRLF or a byte-order mark. It is valid until the next call.
    std::optional<std::string_view> Next();

    /// Of the end of the last line.
    size_t Offset() const { return m_bufferOffset + m_lineEnd; }

    size_t LineNumber() const { return m_lineNumber; }

    /// "path:line"
    std::string Where() const;

private:
    bool Refill();

    std::string m_path;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> m_file;
    std::string m_buffer;
    size_t m_bufferOffset = 0;
    size_t m_lineEnd = 0;
    size_t m_lineNumber = 0;
};
} // namespace lockstep
