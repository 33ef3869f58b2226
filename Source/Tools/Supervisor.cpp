// Running a job until it ends, stopping all workers when one fails, and restarting it.
#include "Tools/Launch.h"

#include "Lockstep/Trainer.h"
#include "Tools/Agent.h"
#include "Tools/Build.h"
#include "Tools/ErrorLog.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <set>

namespace lockstep::tools
{
namespace
{
// How long to wait for the exit of a worker that another worker's error blames, before stopping the job.
constexpr Seconds TimeForCauseToEnd{2};
// How long mpiexec or srun gets to exit after the workers have been killed.
constexpr Seconds TimeForStarterToEnd{4};
// How long MPICH's mpiexec may take to start another worker, unless the key `timeout` is shorter.
constexpr Seconds TimeToStartWorker{120};

// One run of a job. After a failure or a signal, the workers are first asked to stop, and are killed when the grace
// period is over.
class Attempt
{
public:
    Attempt(const Launch& launch, Processes& children)
        : m_launch(launch), m_children(children), m_errorLog(launch.backend == "serial")
    {
    }

    Outcome Run(const Supervision& supervision)
    {
        bool isCutShort = false;
        while (m_children.AreActive() && !(m_killedAt && Clock::now() > *m_killedAt + TimeForStarterToEnd))
        {
            Event event = m_children.Next();
            if (event.kind == Event::Kind::Line && supervision.onLine)
                supervision.onLine(event.line);
            Handle(std::move(event));
            m_errorLog.Tick();
            if (!m_stoppedAt && !m_failedAt && IsUnderMpich())
                FailIfStartIsStuck();
            if (!m_stoppedAt && !m_failedAt && supervision.whileRunning)
                supervision.whileRunning();
            if (!m_stoppedAt && !m_failedAt && supervision.shouldStop && supervision.shouldStop())
            {
                isCutShort = true;
                Stop(SIGTERM);
                Kill();
            }
            if (m_failedAt && (!m_errorLog.AwaitsCause() || Clock::now() > *m_failedAt + TimeForCauseToEnd ||
                               m_endedRanks.size() == m_launch.workers))
                Stop(SIGTERM);
            const bool haveAllEnded = m_endedRanks.size() == m_launch.workers;
            if (m_preemptedAt && !m_failedAt && (haveAllEnded || Clock::now() > *m_preemptedAt + m_launch.graceToSave))
                Stop(SIGTERM);
            const Seconds grace = m_interruption == SIGTERM && !m_hasAnyFailed ? m_launch.graceToSave : m_launch.grace;
            if (m_stoppedAt && (Clock::now() > *m_stoppedAt + grace || haveAllEnded))
                Kill();
        }
        return Conclude(isCutShort, supervision);
    }

private:
    Outcome Conclude(bool isCutShort, const Supervision& supervision)
    {
        const bool hasSaved = m_preemptedAt && !m_hasAnyFailed;
        const bool isUnfinished = m_preemptedAt || m_hasAnyFailed;
        const bool isResizing =
            isUnfinished && m_interruption == 0 && supervision.isResizing && supervision.isResizing(hasSaved);
        const std::optional<Failure> failure = m_errorLog.Finish(!isCutShort && !isResizing);
        if (isResizing)
            return {hasSaved ? CNTK::PreemptedExitStatus : EXIT_FAILURE, false, m_errorLog.HasJoined(), true};
        if (!failure && hasSaved)
        {
            WriteError(
                fmt::format("lockstep: the job was asked to stop and has saved its work (status {}): run the same "
                            "command again to go on\n",
                            CNTK::PreemptedExitStatus));
            return {CNTK::PreemptedExitStatus, true, m_errorLog.HasJoined()};
        }
        const int otherwise = m_interruption == 0 ? 0 : 128 + m_interruption;
        return {failure ? failure->ExitStatus() : otherwise, m_interruption != 0, m_errorLog.HasJoined()};
    }

    void Handle(Event event)
    {
        const std::optional<size_t> rank = m_launch.HasChildPerWorker() ? std::optional(event.child) : std::nullopt;
        if (event.kind == Event::Kind::Signal)
            HandleSignal(event.number);
        if (event.kind == Event::Kind::Ended)
            HandleEnd(rank, event.number);
        if (event.kind != Event::Kind::Line)
            return;
        const std::optional<AgentReport> report = rank ? std::nullopt : TakeReport(event.line);
        if (!event.line.empty())
            m_errorLog.AddLine(rank ? Tagged(event.line, *rank) : event.line);
        if (!report)
            return;
        if (report->kind == AgentReport::Kind::WasStopped)
            NotePreemption(report->number);
        if (report->kind == AgentReport::Kind::Started)
        {
            m_agents[report->rank] = report->number;
            m_lastStart = Clock::now();
        }
        else if (report->kind == AgentReport::Kind::Ended)
            HandleEnd(report->rank, report->number);
        else
            m_endedRanks.insert(report->rank);
    }

    // MPICH's mpiexec waits forever for a host that ssh could not reach.
    void FailIfStartIsStuck()
    {
        Seconds limit = TimeToStartWorker;
        if (const auto timeout = m_launch.environment.find("LOCKSTEP_TIMEOUT"); timeout != m_launch.environment.end())
            limit = std::min(limit, Seconds(std::atof(timeout->second.value_or("").c_str())));
        if (m_agents.size() == m_launch.workers || Clock::now() < m_lastStart + limit)
            return;
        size_t rank = 0;
        while (m_agents.contains(rank))
            ++rank;
        m_errorLog.AddLine(
            fmt::format("lockstep rank {}: error: mpiexec has not started this worker within {} s: check "
                        "that ssh reaches its host without a prompt\n",
                        rank, limit.count()));
        HandleEnd(rank, W_EXITCODE(EXIT_FAILURE, 0));
    }

    // Takes the end of a worker, and returns whether the worker has saved its work after a signal.
    bool NotePreemption(int waitStatus)
    {
        const bool hasSaved = ExitStatusOf(waitStatus) == CNTK::PreemptedExitStatus;
        m_hasAnyFailed = m_hasAnyFailed || (waitStatus != 0 && !hasSaved);
        if (hasSaved && !m_preemptedAt)
        {
            m_preemptedAt = Clock::now();
            m_errorLog.ExpectStarterToComplain();
        }
        return hasSaved;
    }

    void HandleEnd(std::optional<size_t> rank, int waitStatus)
    {
        const bool isWorker = rank || m_launch.starter == Launch::Starter::None;
        if (isWorker ? NotePreemption(waitStatus) : m_preemptedAt.has_value())
            waitStatus = 0;
        m_errorLog.AddEnd(rank, waitStatus);
        if (!rank)
            return;
        m_endedRanks.insert(*rank);
        if (waitStatus != 0 && !m_failedAt)
            m_failedAt = Clock::now();
    }

    void HandleSignal(int signal)
    {
        if (signal == SIGUSR1 || signal == SIGUSR2)
            return SignalWorkers(signal);
        m_interruption = m_interruption == 0 ? signal : m_interruption;
        // A second Ctrl-C kills the workers. A signal within half a second of the first is taken for a duplicate,
        // because `timeout` signals both its child and the child's process group.
        const bool mustKill = signal == EndNowSignal() || (m_stoppedAt && Clock::now() > *m_stoppedAt + Seconds(0.5));
        Stop(signal == EndNowSignal() ? SIGTERM : signal);
        if (mustKill)
            Kill();
    }

    // Signals go directly to the agents when that is possible, because mpiexec would turn any signal into SIGTERM and
    // allow only a second for it.
    bool CanReachAgents() const { return m_launch.IsOnThisHost() && m_agents.size() == m_launch.workers; }

    bool RelaysTermination() const
    {
        return m_launch.starter == Launch::Starter::Mpiexec && m_interruption == SIGTERM &&
               m_agents.size() == m_launch.workers;
    }

    bool IsUnderMpich() const { return m_launch.starter == Launch::Starter::Mpiexec && !ThisBuild().hasOpenMpi; }

    void SignalWorkers(int signal) const
    {
        if (m_launch.starter == Launch::Starter::None)
            return m_children.SignalAndWake(signal);
        // These two signals would kill MPICH's mpiexec, and with it the workers.
        if (!CanReachAgents() && IsUnderMpich() && signal == SIGUSR2)
            return WriteError("lockstep: warning: SIGUSR2 is ignored, because MPICH's mpiexec cannot pass it on\n");
        if (!CanReachAgents() && IsUnderMpich() && signal == SIGHUP)
            return m_children.Signal(SIGTERM);
        if (!CanReachAgents())
            return m_children.Signal(RelaysTermination() && signal == SIGTERM ? RelayedTermination : signal);
        std::set<pid_t> agents;
        for (const auto& [rank, process] : m_agents)
            agents.insert(process);
        for (const pid_t process : Descendants())
            if (agents.contains(process))
                kill(process, signal);
    }

    void Stop(int signal)
    {
        if (m_stoppedAt)
            return;
        m_stoppedAt = Clock::now();
        m_errorLog.Close();
        SignalWorkers(signal);
    }

    void Kill()
    {
        if (m_killedAt)
            return;
        m_killedAt = Clock::now();
        // Open MPI's mpiexec and srun are not killed, because they must end the workers on other hosts and remove their
        // temporary files. MPICH's has no signal that asks for this, but each host ends its workers when mpiexec is
        // gone.
        if (m_launch.starter == Launch::Starter::None || IsUnderMpich())
            m_children.Signal(SIGKILL);
        else if (CanReachAgents())
            SignalWorkers(EndNowSignal());
        else if (m_launch.starter == Launch::Starter::Srun || RelaysTermination())
            m_children.Signal(SIGTERM);
    }

    const Launch& m_launch;
    Processes& m_children;
    ErrorLog m_errorLog;
    std::map<size_t, pid_t> m_agents; // By rank. Agents on different hosts may have the same process id.
    TimePoint m_lastStart = Clock::now();
    std::set<size_t> m_endedRanks;
    std::optional<TimePoint> m_failedAt;
    std::optional<TimePoint> m_stoppedAt;
    std::optional<TimePoint> m_killedAt;
    std::optional<TimePoint> m_preemptedAt; // When the first worker exited after saving its work.
    bool m_hasAnyFailed = false;            // Unlike m_failedAt, this also counts workers that had been told to end.
    int m_interruption = 0;
};

void WarnThatNobodyJoined(const Launch& launch)
{
    WriteError(
        launch.backend == "serial"
            ? fmt::format("lockstep: warning: the program ran once, and not as {} workers: on the serial back "
                          "end it must do its work in CNTK::RunWorkers(function)\n",
                          launch.workers)
            : fmt::format("lockstep: warning: no worker reported joining the job, so {} copies of the program "
                          "ran, each by itself: call CNTK::InitializeDistributed() and use a distributed learner\n",
                          launch.workers));
}
} // namespace

Outcome Supervise(const Launch& launch, Processes& processes, const Supervision& supervision)
{
    Outcome outcome = Attempt(launch, processes).Run(supervision);
    if (outcome.status == 0 && !outcome.hasJoined && launch.workers > 1)
        WarnThatNobodyJoined(launch);
    return outcome;
}

Outcome RunOnce(const Launch& launch, const Supervision& supervision)
{
    Children children;
    for (const Command& command : CommandsOf(launch))
        children.Start(command);
    return Supervise(launch, children, supervision);
}

int RunWithRestarts(Launch launch, const std::function<Outcome(const Launch&)>& runOnce)
{
    for (size_t attempt = 0, restart = 0;; ++attempt)
    {
        launch.environment["LOCKSTEP_RESTART"] = std::to_string(attempt);
        const Outcome outcome = runOnce(launch);
        if (outcome.isResizing)
            continue;
        const bool cannotRun = outcome.status == 126 || outcome.status == 127;
        if (outcome.status == 0 || outcome.wasInterrupted || cannotRun || restart == launch.restarts)
            return outcome.status;
        WriteError(fmt::format("lockstep: restart {} of {}\n", ++restart, launch.restarts));
    }
}
} // namespace lockstep::tools
