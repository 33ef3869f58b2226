// A worker's log. Unless the config names a log file, only rank 0 writes anything.
#pragma once

#include "BrainScript/Config/Config.h"

#include <cstdio>

namespace lockstep::brainscript
{
class JobLog
{
public:
    /// Opens the file that the setting `stderr` names. While the log exists, the process's standard error goes to that
    /// file too, and with it the library's own messages.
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
    int m_console = -1; // The original standard error, while it is redirected to the file.
};
} // namespace lockstep::brainscript
