#include "BrainScript/Actions/Log.h"

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <ctime>

namespace lockstep::brainscript
{
namespace
{
// With timestamps, CNTK names the file after the commands too.
std::string LogPath(const Block& config, const Setting& given, size_t rank, bool hasTimestamps)
{
    std::string path = given.Path();
    if (!hasTimestamps)
        return rank == 0 ? path : fmt::format("{}.rank{}", path, rank);
    const std::optional<Setting> commands = config.Find("command");
    for (const Setting& command : commands ? commands->Items() : std::vector<Setting>())
        path += "_" + command.Text();
    path += commands ? ".log" : "_train.log";
    const std::optional<Setting> parallel = config.Find("parallelTrain");
    const bool hasRank = rank != 0 || (parallel && !parallel->IsBlock() && parallel->Flag());
    return hasRank ? fmt::format("{}rank{}", path, rank) : path;
}

// Serial workers share one standard error, so only the first to open its log, which is rank 0, redirects it.
std::atomic<bool> isStandardErrorTaken;
} // namespace

JobLog::JobLog(const Block& config, size_t rank, bool mayOpenFile)
    : m_isMain(rank == 0), m_hasTimestamps(config.Flag("timestamping", false))
{
    const std::optional<Setting> given = config.Find("stderr");
    if (!mayOpenFile || !given || given->Text().empty() || given->Text() == "-")
        return;
    const std::filesystem::path path = LogPath(config, *given, rank, m_hasTimestamps);
    std::error_code reportedByFopen;
    create_directories(path.parent_path(), reportedByFopen);
    m_file.reset(std::fopen(path.c_str(), config.Flag("appendLogFile", false) ? "ae" : "we"));
    if (!m_file)
        given->Refuse(fmt::format("names '{}', which cannot be written: {}", path.string(), std::strerror(errno)));
    if (m_isMain)
        fmt::print(stderr, "Redirecting stderr to file {}\n", path.string());
    if (isStandardErrorTaken.exchange(true))
        return;
    m_console = dup(STDERR_FILENO);
    dup2(fileno(m_file.get()), STDERR_FILENO);
}

JobLog::~JobLog()
{
    if (m_console < 0)
        return;
    dup2(m_console, STDERR_FILENO);
    close(m_console);
}

void JobLog::Write(const std::string& line) const
{
    if (!m_file && !m_isMain)
        return;
    std::string text(m_hasTimestamps && !line.empty() ? 32 : 0, 0);
    const std::time_t now = std::time(nullptr);
    if (std::tm local{}; !text.empty())
        text.resize(std::strftime(text.data(), text.size(), "%m/%d/%Y %H:%M:%S: ", localtime_r(&now, &local)));
    text += line + '\n';
    std::FILE* file = m_file ? m_file.get() : stderr;
    std::fwrite(text.data(), 1, text.size(), file);
    std::fflush(file);
}
} // namespace lockstep::brainscript
