#include "Tools/Reaper.h"

#include "Base/AwakeClock.h"

#include "Tools/Keys.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

namespace lockstep::tools
{
namespace
{
std::multimap<pid_t, pid_t> ChildrenByParent()
{
    std::multimap<pid_t, pid_t> children;
    for (const auto& entry : std::filesystem::directory_iterator("/proc"))
    {
        const std::optional<size_t> process = WholeNumber(entry.path().filename().native());
        std::string status;
        if (!process || !std::getline(std::ifstream(entry.path() / "stat"), status, '\0'))
            continue;
        char state = 0;
        pid_t parent = 0;
        if (std::istringstream(status.substr(status.rfind(')') + 1)) >> state >> parent)
            children.emplace(parent, static_cast<pid_t>(*process));
    }
    return children;
}

// Runs in the parent until the reaper has ended, and returns the reaper's exit status.
int ForwardSignals(pid_t reaper, const sigset_t& signals)
{
    int status = 0;
    while (waitpid(reaper, &status, WNOHANG) == 0)
    {
        const int signal = sigwaitinfo(&signals, nullptr);
        if (signal > 0 && signal != SIGCHLD)
            kill(reaper, signal);
        if (signal == SIGTSTP)
            kill(getpid(), SIGSTOP);
    }
    // A reaper that exited normally has already cleaned up. Any children that are left then belong to a shell that
    // replaced itself with this program, and must not be killed.
    if (WIFSIGNALED(status))
        KillDescendants();
    return ExitStatusOf(status);
}
} // namespace

int CheckSyscall(int result, const char* call)
{
    if (result < 0)
        throw std::system_error(errno, std::generic_category(), call);
    return result;
}

int ExitStatusOf(int waitStatus)
{
    return WIFSIGNALED(waitStatus) ? 128 + WTERMSIG(waitStatus) : WEXITSTATUS(waitStatus);
}

sigset_t WatchedSignals()
{
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal :
         {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, RelayedTermination, EndNowSignal()})
        sigaddset(&signals, signal);
    struct sigaction hangUp = {};
    sigaction(SIGHUP, nullptr, &hangUp);
    if (hangUp.sa_handler != SIG_IGN) // nohup ignores SIGHUP, and then so do we.
        sigaddset(&signals, SIGHUP);
    return signals;
}

std::vector<pid_t> Descendants()
{
    const std::multimap<pid_t, pid_t> children = ChildrenByParent();
    std::vector<pid_t> family{getpid()};
    for (size_t i = 0; i < family.size() && i <= children.size(); ++i)
        for (auto [child, end] = children.equal_range(family[i]); child != end; ++child)
            family.push_back(child->second);
    return {family.begin() + 1, family.end()};
}

void KillDescendants()
{
    // A process that belongs to another user, or that hangs in a driver, cannot be killed, so the wait has a limit.
    const auto limit = AwakeClock::now() + std::chrono::seconds(30);
    for (pid_t ended = 0; ended >= 0 && AwakeClock::now() < limit; ended = waitpid(-1, nullptr, WNOHANG))
    {
        if (ended > 0)
            continue;
        for (const pid_t process : Descendants())
            kill(process, SIGKILL);
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
}

int RunInReaper(const std::function<int()>& work)
{
    const sigset_t signals = WatchedSignals();
    sigset_t blocked = signals;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, nullptr);
    // A shell ignores SIGINT and SIGQUIT in a program that it starts with &, and the workers would inherit that.
    for (const int signal : {SIGCHLD, SIGINT, SIGQUIT})
        (void)std::signal(signal, SIG_DFL);
    CheckSyscall(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");

    const pid_t parent = getpid();
    if (const pid_t reaper = CheckSyscall(fork(), "fork"))
        return ForwardSignals(reaper, signals);
    CheckSyscall(setsid(), "setsid");
    CheckSyscall(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
    CheckSyscall(prctl(PR_SET_PDEATHSIG, EndNowSignal()), "prctl");
    return getppid() == parent ? work() : EXIT_FAILURE;
}
} // namespace lockstep::tools
