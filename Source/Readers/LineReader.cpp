#include "Readers/LineReader.h"

#include "Base/Errors.h"

#include <cerrno>
#include <cstring>
#include <utility>

namespace lockstep
{
LineReader::LineReader(std::string path)
    : m_path(std::move(path)), m_file(std::fopen(m_path.c_str(), "rbe"), std::fclose)
{
    if (!m_file)
        ThrowRuntimeError("{}: cannot open the file: {}", m_path, std::strerror(errno));
}

// Drops the lines that have been read, and appends a block.
bool LineReader::Refill()
{
    constexpr size_t block = size_t{1} << 20;
    m_buffer.erase(0, m_lineEnd);
    m_bufferOffset += std::exchange(m_lineEnd, 0);
    const size_t kept = m_buffer.size();
    if (kept > LongestLine)
        ThrowRuntimeError("{}: the line is longer than the limit of {} MiB", Where(), LongestLine >> 20);
    m_buffer.resize(kept + block);
    m_buffer.resize(kept + std::fread(m_buffer.data() + kept, 1, block, m_file.get()));
    if (std::ferror(m_file.get()) != 0)
        ThrowRuntimeError("{}: cannot read the file: {}", m_path, std::strerror(errno));
    return m_buffer.size() > kept;
}

std::optional<std::string_view> LineReader::Next()
{
    ++m_lineNumber;
    size_t newline = m_buffer.find('\n', m_lineEnd);
    while (newline == std::string::npos)
    {
        const size_t searched = m_buffer.size() - m_lineEnd;
        if (!Refill())
            break;
        newline = m_buffer.find('\n', searched);
    }
    if (m_lineEnd == m_buffer.size())
        return std::nullopt;

    std::string_view line = std::string_view(m_buffer).substr(m_lineEnd, newline - m_lineEnd);
    m_lineEnd = newline == std::string::npos ? m_buffer.size() : newline + 1;
    while (line.ends_with('\r'))
        line.remove_suffix(1);
    // Files that were joined end to end can have a mark on any line.
    if (constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF"; line.starts_with(byteOrderMark))
        line.remove_prefix(byteOrderMark.size());
    return line;
}

std::string LineReader::Where() const
{
    return fmt::format("{}:{}", m_path, m_lineNumber);
}
} // namespace lockstep
