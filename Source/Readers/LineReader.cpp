#include "Readers/LineReader.h"

#include "Base/Errors.h"

#include <utility>

namespace lockstep
{
LineReader::LineReader(std::string path) : LineReader(std::make_shared<InputFile>(std::move(path)))
{
}

LineReader::LineReader(std::shared_ptr<const InputFile> file, Range bytes, size_t firstLine)
    : m_file(std::move(file)), m_bufferOffset(bytes.begin), m_end(bytes.end), m_lineNumber(firstLine - 1)
{
    if (m_file->IsRegular())
        m_end = std::min(m_end, m_file->Size());
}

void LineReader::RequireWithinLimit(size_t length) const
{
    if (length > LongestLine)
        ThrowRuntimeError("{}: the line is longer than the limit of {} MiB", Where(), LongestLine >> 20);
}

// Drops the lines that have been read, and appends a block.
bool LineReader::Refill()
{
    constexpr size_t usualBlock = size_t{128} << 10; // Small enough to stay in the processor's cache.
    const size_t kept = m_filled - m_lineEnd;
    RequireWithinLimit(kept);
    if (m_lineEnd != 0)
        std::copy(m_buffer.data() + m_lineEnd, m_buffer.data() + m_filled, m_buffer.data());
    m_bufferOffset += std::exchange(m_lineEnd, 0);

    const size_t offset = m_bufferOffset + kept;
    const size_t block = std::min(usualBlock, m_end - offset);
    const size_t needed = kept + block + ReadPadding;
    if (needed > m_buffer.capacity()) // Grow in few steps, and never far past the limit.
        m_buffer.reserve(needed > LongestLine / 16 ? LongestLine + usualBlock + ReadPadding : 4 * needed);
    m_buffer.resize(std::max(m_buffer.size(), needed));
    m_filled = kept + m_file->ReadSome(offset, {m_buffer.data() + kept, block});
    m_buffer[m_filled] = '\0';
    return m_filled > kept;
}

std::optional<std::string_view> LineReader::Next()
{
    ++m_lineNumber;
    size_t newline = Buffered().find('\n', m_lineEnd);
    while (newline == std::string::npos)
    {
        const size_t searched = m_filled - m_lineEnd;
        if (!Refill())
            break;
        newline = Buffered().find('\n', searched);
    }
    if (m_lineEnd == m_filled)
        return std::nullopt;

    const std::string_view line = Buffered().substr(m_lineEnd, newline - m_lineEnd);
    RequireWithinLimit(line.size());
    m_lineEnd = newline == std::string::npos ? m_filled : newline + 1;
    return Trimmed(line);
}

std::string_view LineReader::Trimmed(std::string_view line)
{
    while (line.ends_with('\r'))
        line.remove_suffix(1);
    // Files that were concatenated can have a byte-order mark on any line.
    if (constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF"; line.starts_with(byteOrderMark))
        line.remove_prefix(byteOrderMark.size());
    return line;
}

std::string LineReader::Where() const
{
    return fmt::format("{}:{}", Path(), m_lineNumber);
}
} // namespace lockstep
