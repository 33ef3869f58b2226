// A worker's log. Without a file, only rank 0 has one.
#pragma once

#include "BrainScript/Config/Config.h"

#include <cstdio>

namespace lockstep::brainscript
{
class JobLog
{
public:
    /// Opens the file that `stderr` names. The library's own messages go there too, for as long as this lasts.
    JobLog(const Block& config, size_t rank, bool mayOpenFile);
    JobLog(const JobLog&) = delete;
    JobLog& operator=(const JobLog&) = delete;
    ~JobLog();

    template <typename... Arguments>
    void Line(fmt::format_string<Arguments...> format, Arguments&&... arguments) const
    {
        Write(fmt::vformat(format, fmt::make_format_args(arguments...)));
    }

    void Warn(const Position& position, std::string_view message) const
    {
        Write(Diagnostic("warning", position, message));
    }

    bool HasFile() const { return m_file != nullptr; }
    bool HasTimestamps() const { return m_hasTimestamps; }

private:
    void Write(const std::string& line) const;

    bool m_isMain, m_hasTimestamps;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> m_file{nullptr, std::fclose};
    int m_console = -1; // The standard error, while the file stands in for it.
};
} // namespace lockstep::brainscript
