#include "Progress/Terminal.h"

#include "Base/Environment.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace lockstep
{
namespace
{
// Returns the file that a process's standard output goes to, or an empty string if that is unknown.
std::string OutputOf(pid_t process)
{
    std::error_code ignored;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", process), ignored);
}

pid_t ParentOf(pid_t process)
{
    std::ifstream status(fmt::format("/proc/{}/status", process));
    pid_t parent = 0;
    for (std::string word; status >> word;)
        if (word == "PPid:" && status >> parent)
            break;
    return parent;
}

// mpiexec gives each rank a pseudo-terminal, even when its own output goes to a file. The launcher is
// taken to be the nearest ancestor whose output differs from this process's.
bool LauncherHasTerminal()
{
    const std::string own = OutputOf(getpid());
    pid_t process = getppid();
    while (process > 1 && OutputOf(process) == own)
        process = ParentOf(process);
    const std::string output = OutputOf(process);
    return output.starts_with("/dev/pts/") || output.starts_with("/dev/tty");
}
} // namespace

size_t TerminalColumns()
{
    if (isatty(STDOUT_FILENO) == 0 || TextSetting("TERM", "") == "dumb" ||
        (IsSet("OMPI_COMM_WORLD_RANK") && !LauncherHasTerminal()))
        return 0;
    constexpr size_t usual = 80;
    winsize size{};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : usual;
}
} // namespace lockstep
