// Makes sure that no process outlives the launcher, however that ends.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <vector>

namespace lockstep::tools
{
/// Does the work in a child, the reaper, and passes signals on to it. The reaper has a session of its own, so that
/// a signal to our process group reaches the workers only once. Whichever of the two survives the other kills all
/// that is left. The result is the work's, in both processes.
int RunInReaper(const std::function<int()>& work);

/// What a reaper gets when its parent has died. It then allows no time to clean up.
inline int EndNowSignal()
{
    return SIGRTMIN;
}

/// The signals that are blocked in a reaper, for it to read.
sigset_t WatchedSignals();

/// They include those that have lost their parent or left their session.
std::vector<pid_t> Descendants();

/// Returns when they are gone.
void KillDescendants();

/// As a shell reports it.
int ExitStatusOf(int waitStatus);

/// Throws, with errno, if the result of a system call is negative.
int CheckSyscall(int result, const char* call);
} // namespace lockstep::tools
