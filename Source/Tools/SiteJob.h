// A job across sites, as one of its launchers sees it.
#pragma once

#include "Tools/Grpc/Control.h"
#include "Tools/Launch.h"

#include <set>

namespace lockstep::tools
{
/// Every launcher, including the coordinator's, which has no workers, supervises all ranks of the job. It hears of
/// every rank's end and of every launcher's signals, and so comes to the same conclusion as the others, but it starts
/// and signals only its own workers. Use this class only inside RunInReaper.
class SiteJob final : public Processes
{
public:
    /// What the coordinator says at the start of an attempt.
    struct Start
    {
        size_t firstRank;
        size_t workers;
        size_t sites;
        size_t restarts;
        bool allowsOwnData;
        double timeout;
    };

    /// Starts lockstep-grpc with these arguments.
    explicit SiteJob(const Words& arguments);

    /// Returns the first line from lockstep-grpc, or nullopt if the job is over before that.
    std::optional<ControlLine> AwaitGreeting();

    /// Starts a process that is no worker: see Coordination::starter.
    void StartCompanion(const Command& command);

    /// Makes attempts until the job is over, and returns its exit status. Only the coordinator gives `settings`, which
    /// are the last three members of Start. `commandsOf` returns this launcher's workers.
    int Run(Launch launch, const std::string& settings,
            const std::function<std::vector<Command>(const Start&)>& commandsOf);

    /// Keeps the process from being killed with what an attempt has left behind.
    void Spare(pid_t process) { m_spared = process; }

    Event Next() override;
    bool AreActive() const override
    {
        return !m_events.empty() || !m_heldEnds.empty() || m_endedRanks.size() < m_workers;
    }
    void Signal(int signal) override;

private:
    static constexpr size_t HelperChild = 0;

    struct LocalWorker
    {
        std::string error; // The library's first error.
        std::string lastLine;
        std::optional<int> waitStatus;
    };

    bool IsLocal(size_t rank) const { return rank >= m_firstRank && rank - m_firstRank < m_local.size(); }
    bool IsOver() const { return !m_cause.empty() || m_interruption != 0; }
    void Say(const std::string& line);
    void Pump();
    void TakeLine(ControlLine line);
    void TakeWorkerEvent(Event event);
    void TakeEnd(ControlLine& line);
    void TakeSignal(int signal, const std::string& where);
    void TakeLoss(size_t first, size_t end, const std::string& cause);
    void EndRank(size_t rank, int waitStatus);
    void WarnOfLateRanks();
    Outcome Attempt(Launch& launch, const std::vector<Command>& commands);
    void Finish(int status);

    Children m_children;
    bool m_isHelperRunning = true;
    bool m_isCompanionRunning = false;
    bool m_isCutOff = false; // Whether the coordinator will say nothing more.
    bool m_isQuiet = false;  // Set once a failure has been reported, which must be the last thing printed.
    pid_t m_spared = 0;
    std::string m_helperOutput; // The last line that lockstep-grpc has printed by itself.
    std::optional<ControlLine> m_greeting;
    std::optional<Start> m_start; // Set from the coordinator's word until the attempt begins.

    std::string m_cause;       // Why the job cannot go on, if a site or the coordinator is lost.
    bool m_isCutShort = false; // Whether that loss has ended an attempt.
    int m_interruption = 0;    // The first signal that has asked any launcher to end the job.
    size_t m_ownSignals = 0;

    // These belong to the current attempt. Between attempts there are no workers.
    size_t m_workers = 0;
    size_t m_firstRank = 0;
    std::vector<LocalWorker> m_local;
    std::set<size_t> m_endedRanks;
    std::deque<Event> m_events;
    std::vector<Event> m_heldEnds;
    bool m_hasJoined = false;
    bool m_isStopping = false;
    TimePoint m_firstEnd;
    Seconds m_nextWarning{};
};
} // namespace lockstep::tools
