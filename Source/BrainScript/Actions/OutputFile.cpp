#include "BrainScript/Actions/OutputFile.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>

namespace lockstep::brainscript
{
OutputFile::OutputFile(std::filesystem::path path) : m_path(std::move(path))
{
    if (m_path == "-")
        return;
    std::error_code reportedByFopen;
    create_directories(m_path.parent_path(), reportedByFopen);
    // A device, a pipe or a link must not be replaced.
    if (const auto old = symlink_status(m_path, reportedByFopen); !exists(old) || is_regular_file(old))
        m_temporary = fmt::format("{}.{}.tmp", m_path.string(), getpid());
    m_file = std::fopen((m_temporary.empty() ? m_path : m_temporary).c_str(), "we");
    if (!m_file)
        ThrowSystemError();
}

OutputFile::~OutputFile()
{
    if (m_file != stdout)
        std::fclose(m_file);
    std::error_code ignored;
    remove(m_temporary, ignored);
}

void OutputFile::ThrowSystemError() const
{
    throw std::runtime_error(fmt::format("cannot write '{}': {}", m_path.string(), std::strerror(errno)));
}

void OutputFile::Write(std::string_view text)
{
    if (std::fwrite(text.data(), 1, text.size(), m_file) != text.size())
        ThrowSystemError();
}

void OutputFile::Commit()
{
    if (std::fflush(m_file) != 0 || (!m_temporary.empty() && std::rename(m_temporary.c_str(), m_path.c_str()) != 0))
        ThrowSystemError();
}
} // namespace lockstep::brainscript
