// Waiting for a launcher to take a process's last output.
#pragma once

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace lockstep
{
/// Waits, for about a second at most, until the pipes of standard output and standard error are empty. MPICH's mpiexec
/// drops what it has not yet read when it ends a job.
inline void DrainOutputPipes()
{
    const auto hasUnread = [](int file) {
        struct stat status = {};
        int bytes = 0;
        return fstat(file, &status) == 0 && S_ISFIFO(status.st_mode) && ioctl(file, FIONREAD, &bytes) == 0 && bytes > 0;
    };
    for (int waits = 0; waits < 1000 && (hasUnread(STDOUT_FILENO) || hasUnread(STDERR_FILENO)); ++waits)
        usleep(1000);
}
} // namespace lockstep
