#include "Tools/Children.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>
#include <utility>

namespace lockstep::tools
{
namespace
{
constexpr size_t PipeCapacity = 65536;

// Runs in the forked child. The reaper has only one thread, so it is safe to allocate memory between fork and exec.
[[noreturn]] void ExecChild(const Command& command, pid_t parent, const std::array<int, 2>& errors, int input)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, command.signalIfOrphaned);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    dup2(errors[1], STDERR_FILENO);
    if (const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC); nothing >= 0 && !command.readsInput)
        dup2(nothing, STDIN_FILENO);
    if (command.takesMessages)
        dup2(input, STDIN_FILENO);
    for (const auto& [name, value] : command.environment)
        value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    setenv("LOCKSTEP_LAUNCHER_PIPE", ("/proc/" + std::to_string(parent) + "/fd/" + std::to_string(errors[0])).c_str(),
           1);
    if (!command.cores.empty())
    {
        cpu_set_t cores{};
        for (const size_t core : command.cores)
            CPU_SET(core, &cores);
        sched_setaffinity(0, sizeof cores, &cores);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);

    Words words = command.words;
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    execvp(arguments.front(), arguments.data());
    const int error = errno;
    const bool isHere = error == ENOENT && words[0].find('/') == std::string::npos && access(arguments[0], X_OK) == 0;
    std::cerr << "lockstep: error: cannot run '" + words[0] + "': " + std::strerror(error) +
                     (isHere ? ". Did you mean ./" + words[0] + "?\n" : command.adviceIfMissing + '\n');
    _exit(error == ENOENT ? 127 : 126);
}

std::array<int, 2> NewPipe()
{
    std::array<int, 2> ends{};
    CheckSyscall(pipe2(ends.data(), O_CLOEXEC), "cannot start a worker: pipe");
    return ends;
}

int OpenSignals()
{
    const sigset_t signals = WatchedSignals();
    return CheckSyscall(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}
} // namespace

Children::Children(Options options)
    : m_signals(OpenSignals()), m_suspends(options.suspends),
      m_input{options.readsInput ? STDIN_FILENO : -1, Event::Kind::Input}
{
}

Children::~Children()
{
    KillDescendants();
    close(m_signals);
    std::ranges::for_each(m_children, ClosePipes);
}

void Children::ClosePipes(const Child& child)
{
    for (const int file : {child.errors.file, child.input})
        if (file >= 0)
            close(file);
}

void Children::Clear()
{
    KillDescendants();
    std::ranges::for_each(std::exchange(m_children, {}), ClosePipes);
    std::erase_if(m_events, [](const Event& event) {
        return event.kind == Event::Kind::Line || event.kind == Event::Kind::Ended;
    });
}

void Children::Start(size_t index, const Command& command)
{
    const std::array<int, 2> errors = NewPipe();
    const std::array<int, 2> input = command.takesMessages ? NewPipe() : std::array{-1, -1};
    const pid_t parent = getpid();
    const pid_t process = CheckSyscall(fork(), "cannot start a worker: fork");
    if (process == 0)
        ExecChild(command, parent, errors, input[0]);
    setpgid(process, process); // The child does this too, but a signal may be forwarded before it has run.
    close(errors[1]);
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    if (command.takesMessages)
    {
        close(input[0]);
        fcntl(input[1], F_SETFL, O_NONBLOCK);
    }
    m_children.resize(std::max(m_children.size(), index + 1));
    ClosePipes(std::exchange(m_children[index], {process, {errors[0], Event::Kind::Line, index}, input[1]}));
}

void Children::Send(size_t index, std::string_view text)
{
    Child& child = m_children[index];
    child.unsent += text;
    if (child.unsent.empty())
        return;
    const ssize_t size = write(child.input, child.unsent.data(), child.unsent.size());
    if (size >= 0 || errno != EAGAIN)
        child.unsent.erase(0, size >= 0 ? static_cast<size_t>(size) : std::string::npos);
}

void Children::FlushLine(Source& source)
{
    std::string line = std::exchange(source.partialLine, {});
    if (line.empty())
        return;
    if (!line.ends_with('\n') && !line.ends_with('\r'))
        line += '\n';
    m_events.push_back({source.kind, source.child, 0, std::move(line)});
}

void Children::Read(Source& source)
{
    if (source.file < 0)
        return;
    std::string text(PipeCapacity, '\0');
    const ssize_t size = read(source.file, text.data(), text.size());
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
    {
        const int file = std::exchange(source.file, -1);
        if (source.kind == Event::Kind::Input)
            return m_events.push_back({Event::Kind::Input});
        close(file);
        FlushLine(source);
    }
    text.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));
    for (size_t i = 0; i < text.size(); ++i)
    {
        source.partialLine += text[i];
        const bool isTooLong = source.kind == Event::Kind::Line && source.partialLine.size() > 16 * PipeCapacity;
        if (text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n') || isTooLong)
            FlushLine(source);
    }
}

void Children::Reap()
{
    int status = 0;
    for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t index = 0; index < m_children.size(); ++index)
        {
            if (m_children[index].process != process || std::exchange(m_children[index].hasEnded, true))
                continue;
            Read(m_children[index].errors);
            FlushLine(m_children[index].errors);
            m_events.push_back({Event::Kind::Ended, index, status});
            m_lastEnd = Clock::now();
        }
}

void Children::TakeSignals()
{
    for (signalfd_siginfo received{}; read(m_signals, &received, sizeof received) > 0;)
    {
        const auto signal = static_cast<int>(received.ssi_signo);
        if (signal == SIGCHLD)
            Reap();
        else if (m_suspends && (signal == SIGTSTP || signal == SIGCONT))
            for (const pid_t process : Descendants())
                kill(process, signal == SIGTSTP ? SIGSTOP : SIGCONT);
        else
            m_events.push_back({Event::Kind::Signal, 0, signal});
    }
}

Event Children::Next()
{
    if (m_events.empty())
    {
        std::vector<pollfd> sources(m_children.size() + 2, {m_signals, POLLIN, 0});
        for (size_t index = 0; index < m_children.size(); ++index)
        {
            Send(index, "");
            sources[index].fd = m_children[index].errors.file;
        }
        sources.back().fd = m_input.file;
        poll(sources.data(), sources.size(), Clock::PollingPeriod.count());
        for (size_t index = 0; index < m_children.size(); ++index)
            if (sources[index].revents != 0)
                Read(m_children[index].errors);
        if (sources.back().revents != 0)
            Read(m_input);
        TakeSignals();
    }
    if (m_events.empty())
        return {};
    Event event = std::move(m_events.front());
    m_events.pop_front();
    return event;
}

bool Children::AreActive() const
{
    // A process that a child left behind, such as a filter of its output, gets a moment to finish writing.
    const bool isRecent = Clock::now() < m_lastEnd + Seconds(0.3);
    return !m_events.empty() || std::ranges::any_of(m_children, [&](const Child& child) {
        return !child.hasEnded || (child.errors.file >= 0 && isRecent);
    });
}

void Children::Signal(int signal)
{
    for (size_t index = 0; index < m_children.size(); ++index)
        Signal(index, signal);
}

void Children::Signal(size_t index, int signal)
{
    if (!m_children[index].hasEnded)
        kill(-m_children[index].process, signal);
}
} // namespace lockstep::tools
