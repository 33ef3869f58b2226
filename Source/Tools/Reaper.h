// Making sure that no worker outlives the launcher, even if the launcher is killed with SIGKILL.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <vector>

namespace lockstep::tools
{
/// Forks a child process, the reaper, which runs `work`, while this process forwards signals to it. Both are Linux
/// child subreapers, so if one of them dies, the other kills all remaining descendants. The reaper starts a new
/// session, so that a signal to our process group reaches the workers only once. The function returns in both
/// processes, with the result of `work`.
int RunInReaper(const std::function<int()>& work);

/// Returns the signal that a reaper gets when its parent dies. On this signal the workers are killed without a grace
/// period.
inline int EndNowSignal()
{
    return SIGRTMIN;
}

/// mpiexec kills the workers a second after passing on a SIGTERM, which is too soon for a checkpoint. It forwards this
/// signal without harm, so the launcher sends it instead, and an agent gives its worker SIGTERM for it.
constexpr int RelayedTermination = SIGALRM;

/// Returns the signals that a reaper blocks, so that it can read them from a signalfd.
sigset_t WatchedSignals();

/// Returns all descendants of this process, including those that have lost their parent or left their session.
std::vector<pid_t> Descendants();

/// Kills all descendants, and waits until they are gone, but for no more than 30 seconds.
void KillDescendants();

/// Converts a status from waitpid to the exit status that a shell would report: 128 + N for signal N.
int ExitStatusOf(int waitStatus);

/// Returns the result of a system call, or throws a std::system_error for errno if the result is negative.
int CheckSyscall(int result, const char* call);
} // namespace lockstep::tools
