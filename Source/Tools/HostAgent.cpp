#include "Tools/HostAgent.h"

#include "Tools/ErrorLog.h"
#include "Tools/Host.h"
#include "Tools/HostMessage.h"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <utility>

namespace lockstep::tools
{
namespace
{
// Kills this process unless it is fed in time, whereupon its parent kills the workers. The kernel's timer also fires
// while the process is blocked on a dead connection, and as soon as a suspended host wakes.
class Watchdog
{
public:
    explicit Watchdog(size_t milliseconds)
        : m_limit{{}, {static_cast<time_t>(milliseconds / 1000), static_cast<long>(milliseconds % 1000 * 1000000)}}
    {
        sigevent event{};
        event.sigev_notify = SIGEV_SIGNAL;
        event.sigev_signo = SIGKILL;
        CheckSyscall(timer_create(CLOCK_BOOTTIME, &event, &m_timer), "timer_create");
        Feed();
    }

    Watchdog(const Watchdog&) = delete;
    Watchdog& operator=(const Watchdog&) = delete;
    ~Watchdog() { timer_delete(m_timer); }

    void Feed() const { timer_settime(m_timer, 0, &m_limit, nullptr); }

private:
    itimerspec m_limit;
    timer_t m_timer{};
};

std::string WithoutDigits(std::string name)
{
    std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
    return name;
}

// A name with a higher number counts too, because a worker that the launcher could no longer hear may have saved the
// next checkpoint and removed this one.
bool HasCheckpoint(const std::filesystem::path& state)
{
    const std::string wanted = state.filename();
    std::error_code ignored;
    return std::ranges::any_of(
        std::filesystem::directory_iterator(state.parent_path(), ignored), [&](const auto& file) {
            const std::string name =
                file.path().extension() == ".committed" ? file.path().stem() : file.path().filename();
            return WithoutDigits(name) == WithoutDigits(wanted) &&
                   (name.size() == wanted.size() ? name >= wanted : name.size() > wanted.size());
        });
}

class HostAgent
{
public:
    void Run()
    {
        while (!m_mustEnd && (!m_isLeaving || m_workers.AreActive()))
        {
            const Event event = m_workers.Next();
            if (event.kind == Event::Kind::Input && event.line.empty())
                Leave(SIGHUP);
            else if (event.kind == Event::Kind::Input)
                Obey(HostMessage::Parse(event.line).value_or(HostMessage{Kind::Quit}));
            if (event.kind == Event::Kind::Line)
                Relay(m_ranks.at(event.child), event.line);
            if (event.kind == Event::Kind::Ended)
                Tell({Kind::Ended, m_ranks.at(event.child), {std::to_string(event.number)}});
            if (event.kind == Event::Kind::Signal)
                Leave(event.number);
        }
    }

private:
    using Kind = HostMessage::Kind;

    static void Tell(const HostMessage& message) { WriteError(message.Text()); }

    // The launcher cuts very long lines in two, which would break a message.
    static void Relay(size_t rank, const std::string& line)
    {
        constexpr size_t longest = 400000;
        for (size_t at = 0; at < line.size(); at += longest)
            Tell({Kind::Line, rank, {line.substr(at, longest) + (at + longest < line.size() ? "\n" : "")}});
    }

    void Obey(const HostMessage& message)
    {
        if (m_watchdog)
            m_watchdog->Feed();
        if (message.kind == Kind::Setup)
        {
            m_watchdog.emplace(message.number);
            const std::string& folder = message.words.at(0);
            CheckSyscall(chdir(folder.c_str()), ("cannot enter the working folder " + folder).c_str());
            setenv("PWD", folder.c_str(), 1);
            m_ownsCores = message.words.size() == 1;
        }
        if (message.kind == Kind::Heartbeat)
            Tell(message);
        if (message.kind == Kind::Reset)
        {
            m_workers.Clear();
            m_ranks.clear();
            const bool seesCheckpoint = !message.words.empty() && HasCheckpoint(message.words.front());
            Tell({Kind::Ready, FreePort(), seesCheckpoint ? message.words : Words()});
        }
        if (message.kind == Kind::Start && !m_isLeaving)
            StartWorker(message.number, CommandFrom(message.words));
        if (message.kind == Kind::Signal)
            PassOn(static_cast<int>(message.number));
        m_mustEnd = message.kind == Kind::Quit;
    }

    void StartWorker(size_t rank, Command command)
    {
        const size_t workers = WholeNumber(command.environment["LOCAL_WORLD_SIZE"].value_or("")).value_or(0);
        if (m_ownsCores)
            command.cores = ShareOfCores(UsableCores(), m_ranks.size(), workers);
        command.readsInput = false;
        m_workers.Start(command);
        m_ranks.push_back(rank);
    }

    void PassOn(int signal)
    {
        if (signal == SIGTSTP || signal == SIGCONT)
            kill(getpid(), signal); // Children then suspends or resumes all descendants.
        else
            m_workers.Signal(signal);
    }

    // A host that shuts down sends SIGTERM to every process, and that may close the connection first. Either way the
    // workers get to save the job's work. Without a connection, the watchdog limits their time.
    void Leave(int signal)
    {
        if (signal == SIGUSR2)
            return;
        m_mustEnd = signal == EndNowSignal();
        if (m_mustEnd || std::exchange(m_isLeaving, true))
            return;
        Tell({Kind::Leaving, static_cast<size_t>(signal)});
        m_workers.SignalAndWake(SIGTERM);
    }

    std::optional<Watchdog> m_watchdog;
    Children m_workers{{.suspends = true, .readsInput = true}};
    std::vector<size_t> m_ranks; // The rank of each child.
    bool m_ownsCores = true;
    bool m_isLeaving = false;
    bool m_mustEnd = false;
};
} // namespace

Command HostAgentCommand(const std::string& host)
{
    const std::string self = std::filesystem::read_symlink("/proc/self/exe");
    Command command{.words = {self, HostAgentSubcommand}, .takesMessages = true};
    if (IsThisHost(host))
        return command;
    // The remote shell parses the command, so the path is quoted. ssh makes its standard output non-blocking, which
    // would make the writes of workers that share it fail, so it gets a pipe of its own.
    const std::string remote =
        fmt::format("exec '{}' {}", boost::replace_all_copy(self, "'", "'\\''"), HostAgentSubcommand);
    command.words = {"sh", "-c", R"(ssh -T -o BatchMode=yes "$1" "$2" | cat)", "sh", host, remote};
    return command;
}

int RunHostAgent()
{
    if (isatty(STDIN_FILENO) != 0)
        throw UsageError("`lockstep host` is for `lockstep run` to start");
    HostAgent().Run();
    return 0;
}
} // namespace lockstep::tools
