#include "Tools/SiteJob.h"

#include "Lockstep/Trainer.h"
#include "Tools/ErrorLog.h"
#include "Tools/Host.h"

#include <fmt/ranges.h>
#include <sys/wait.h>

#include <cstring>
#include <utility>

namespace lockstep::tools
{
namespace
{
constexpr std::string_view LineOfJoining = "\x1elockstep-joined\n";

void PrintNote(const std::string& text)
{
    WriteError("lockstep: " + text + '\n');
}
} // namespace

SiteJob::SiteJob(const Words& arguments)
{
    Command helper{.words = arguments, .takesMessages = true};
    helper.words.insert(helper.words.begin(), LibraryFolder() / "lockstep" / "lockstep-grpc");
    m_children.Start(helper);
}

void SiteJob::StartCompanion(const Command& command)
{
    m_children.Start(command);
    m_isCompanionRunning = true;
}

void SiteJob::Say(const std::string& line)
{
    m_children.Send(HelperChild, Printable(line) + '\n');
}

std::optional<ControlLine> SiteJob::AwaitGreeting()
{
    while (!m_greeting && !IsOver())
        Pump();
    return std::move(m_greeting);
}

void SiteJob::Pump()
{
    Event event = m_children.Next();
    if (event.kind == Event::Kind::Signal)
        TakeSignal(event.number, "");
    if (event.kind != Event::Kind::Line && event.kind != Event::Kind::Ended)
        return;
    const bool isLine = event.kind == Event::Kind::Line;
    if (event.child == HelperChild && isLine && event.line.starts_with(ControlMark))
        TakeLine(ControlLine(event.line.substr(ControlMark.size())));
    else if (event.child == HelperChild && isLine)
        m_helperOutput = Printable(event.line);
    else if (event.child == HelperChild)
    {
        m_isHelperRunning = false;
        TakeLoss(0, SIZE_MAX,
                 fmt::format("lockstep-grpc has ended with status {}. {}", ExitStatusOf(event.number), m_helperOutput));
    }
    else if (event.child <= m_local.size())
        TakeWorkerEvent(std::move(event));
    else if (isLine)
        WriteError(event.line);
    else if (std::exchange(m_isCompanionRunning, false) && event.number != 0 && m_workers == 0 && !m_start)
        TakeLoss(0, 0, "the sites could not be started");
}

void SiteJob::TakeLine(ControlLine line)
{
    if (line.Kind() == "note" && m_isQuiet)
        return;
    if (line.Kind() == "note")
        PrintNote(line.Rest());
    else if (line.Kind() == "start")
        m_start = Start{line.Next(), line.Next(), line.Next(), line.Next(), line.Next() != 0, line.Next<double>()};
    else if (line.Kind() == "ended")
        TakeEnd(line);
    else if (line.Kind() == "signal")
    {
        const int signal = line.Next<int>();
        if (const std::string where = line.Rest();
            !where.empty() && std::set{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}.contains(signal))
            TakeSignal(signal, where);
    }
    else if (line.Kind() == "lost")
    {
        const size_t first = line.Next();
        const size_t end = line.Next();
        TakeLoss(first, end, line.Rest());
    }
    else
        m_greeting = std::move(line);
}

// A worker's output stays at its site. Only the line that explains its failure goes to the other launchers.
void SiteJob::TakeWorkerEvent(Event event)
{
    LocalWorker& worker = m_local[event.child - 1];
    const size_t rank = event.child += m_firstRank - 1;
    if (event.kind == Event::Kind::Line)
    {
        if (event.line.ends_with(LineOfJoining))
            m_hasJoined = true;
        else if (!Printable(event.line).empty())
            worker.lastLine = event.line;
        if (worker.error.empty() && event.line.starts_with("lockstep") &&
            event.line.find(": error: ") != std::string::npos)
            worker.error = event.line;
        return m_events.push_back(std::move(event));
    }
    worker.waitStatus = event.number;
    const bool hasFailed = event.number != 0 && ExitStatusOf(event.number) != CNTK::PreemptedExitStatus;
    if (worker.error.empty() && (WIFEXITED(event.number) || WTERMSIG(event.number) == SIGABRT))
        worker.error = worker.lastLine;
    Say(fmt::format("ended {} {} {:d} {:d} {}", rank, event.number, m_hasJoined, m_isStopping,
                    hasFailed ? worker.error : ""));
    if (m_isCutOff)
        EndRank(rank, event.number);
}

// The end of a local worker also counts only when it comes back from the coordinator, so all launchers see one order.
void SiteJob::TakeEnd(ControlLine& line)
{
    const size_t rank = line.Next();
    const int waitStatus = line.Next<int>();
    if (rank >= m_workers || m_endedRanks.contains(rank))
        return;
    if (line.Next() != 0)
        m_events.push_back({Event::Kind::Line, rank, 0, std::string(LineOfJoining)});
    // A worker that its launcher has ended is not the cause of the failure. This launcher is about to stop its workers
    // too, and its supervisor must not hear of that end before then.
    if (line.Next() != 0 && waitStatus != 0 && !m_isStopping)
    {
        m_endedRanks.insert(rank);
        return m_heldEnds.push_back({Event::Kind::Ended, rank, waitStatus});
    }
    if (const std::string error = line.Rest(); !error.empty() && !IsLocal(rank) && !m_isStopping)
        m_events.push_back({Event::Kind::Line, rank, 0, error + '\n'});
    EndRank(rank, waitStatus);
}

void SiteJob::EndRank(size_t rank, int waitStatus)
{
    if (m_endedRanks.empty())
        m_firstEnd = Clock::now();
    if (m_endedRanks.insert(rank).second)
        m_events.push_back({Event::Kind::Ended, rank, waitStatus});
}

// `where` is empty for a signal to this launcher. A second signal kills the workers, but it must be the second here:
// sites that are all pre-empted get their signals at different times, and need their time to save.
void SiteJob::TakeSignal(int signal, const std::string& where)
{
    const bool isOnlyPassedOn = signal == SIGUSR2 || (signal == SIGUSR1 && m_workers != 0);
    if (where.empty())
        Say(fmt::format("signal {}", signal == EndNowSignal() || signal == RelayedTermination ? SIGHUP : signal));
    else if (m_interruption == 0)
        PrintNote(fmt::format("{} has got SIG{}", where, sigabbrev_np(signal)));
    const bool counts =
        isOnlyPassedOn || m_interruption == 0 || signal == EndNowSignal() || (where.empty() && m_ownSignals > 0);
    if (counts && m_workers != 0)
        m_events.push_back({Event::Kind::Signal, 0, signal});
    if (isOnlyPassedOn)
        return;
    m_ownSignals += where.empty() ? 1 : 0;
    m_interruption = m_interruption == 0 ? signal : m_interruption;
}

// Without the lost ranks the others can neither train nor save, so they are ended as they would be by a hang-up.
void SiteJob::TakeLoss(size_t first, size_t end, const std::string& cause)
{
    m_isCutOff = m_isCutOff || (first == 0 && end >= m_workers && end != 0);
    if (m_cause.empty())
        m_cause = cause;
    for (size_t rank = first; rank < std::min(end, m_workers); ++rank)
    {
        if (m_endedRanks.contains(rank))
            continue;
        const std::optional<int> known = IsLocal(rank) ? m_local[rank - m_firstRank].waitStatus : std::nullopt;
        if (!known && !std::exchange(m_isCutShort, true))
        {
            m_cause = cause;
            m_events.push_back({Event::Kind::Signal, 0, SIGHUP});
        }
        if (known || !IsLocal(rank))
            EndRank(rank, known.value_or(0));
    }
}

// Rank 0 may have long work of its own to do at the end, so this wait has no timeout.
void SiteJob::WarnOfLateRanks()
{
    if (m_endedRanks.empty() || m_isStopping || Clock::now() < m_firstEnd + m_nextWarning)
        return;
    std::vector<size_t> late;
    for (size_t rank = 0; rank < m_workers; ++rank)
        if (!m_endedRanks.contains(rank))
            late.push_back(rank);
    PrintNote(
        fmt::format("still waiting for rank {} to end after {:g} s", fmt::join(late, ", "), m_nextWarning.count()));
    m_nextWarning *= 4;
}

Event SiteJob::Next()
{
    if (m_events.empty())
    {
        WarnOfLateRanks();
        Pump();
    }
    if (m_events.empty())
        return {};
    Event event = std::move(m_events.front());
    m_events.pop_front();
    return event;
}

void SiteJob::Signal(int signal)
{
    m_isStopping = m_isStopping || (signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGCONT);
    if (m_isStopping)
        std::ranges::move(std::exchange(m_heldEnds, {}), std::back_inserter(m_events));
    for (size_t worker = 0; worker < m_local.size(); ++worker)
        m_children.Signal(worker + 1, signal);
}

Outcome SiteJob::Attempt(Launch& launch, const std::vector<Command>& commands)
{
    m_local.assign(commands.size(), {});
    m_endedRanks.clear();
    m_events.clear();
    m_heldEnds.clear();
    m_isStopping = false;
    m_nextWarning = Seconds(60);
    for (size_t worker = 0; worker < commands.size(); ++worker)
        m_children.Start(worker + 1, commands[worker]);
    m_workers = launch.workers;
    Outcome outcome = Supervise(launch, *this, {});
    m_workers = 0;
    for (const pid_t process : commands.empty() ? std::vector<pid_t>() : Descendants())
        if (process != m_spared)
            kill(process, SIGKILL);
    return outcome;
}

int SiteJob::Run(Launch launch, const std::string& settings,
                 const std::function<std::vector<Command>(const Start&)>& commandsOf)
{
    const auto awaitStart = [&] {
        Say("ready " + settings);
        while (!m_start && !IsOver())
            Pump();
    };
    awaitStart();
    launch.restarts = m_start ? m_start->restarts : 0;
    bool isFirst = true;
    const int status = RunWithRestarts(launch, [&](Launch attempt) {
        if (!std::exchange(isFirst, false))
            awaitStart();
        if (!m_start)
        {
            m_isCutShort = m_interruption == 0;
            return Outcome{m_isCutShort ? EXIT_FAILURE : 128 + m_interruption, true};
        }
        const Start start = *std::exchange(m_start, std::nullopt);
        std::vector<Command> commands = commandsOf(start);
        for (Command& command : commands)
            command.environment["LOCKSTEP_RESTART"] = attempt.environment["LOCKSTEP_RESTART"];
        attempt.workers = start.workers;
        m_firstRank = start.firstRank;
        Outcome outcome = Attempt(attempt, commands);
        const bool isOfLoss =
            outcome.status == 0 || outcome.status == 128 + SIGHUP || outcome.status == CNTK::PreemptedExitStatus;
        if (m_isCutShort && isOfLoss)
            outcome.status = EXIT_FAILURE;
        return outcome;
    });
    if (m_isCutShort)
        PrintNote(m_cause);
    Finish(status);
    return status;
}

void SiteJob::Finish(int status)
{
    m_isQuiet = status != 0;
    Say(m_isCutShort ? "bye " + m_cause : "bye");
    // A job that is interrupted before its first attempt has no output that would be worth the wait.
    if (m_isCompanionRunning)
        m_children.Send(HelperChild + 1, m_interruption != 0 && m_endedRanks.empty() ? "abandon\n" : "end\n");
    const size_t signalsBefore = m_ownSignals;
    const TimePoint limit = Clock::now() + Seconds(10);
    while ((m_isHelperRunning || (m_isCompanionRunning && Clock::now() < limit)) && m_ownSignals == signalsBefore)
        Pump();
}
} // namespace lockstep::tools
