// The hosts of an elastic job, and the workers that run on them.
#pragma once

#include "Tools/HostConnection.h"

#include <set>

namespace lockstep::tools
{
/// The index of a child in an event is a worker's rank. The workers of a lost host end as if they had been killed. Use
/// this class only inside RunInReaper.
class HostPool final : public Processes
{
public:
    /// Starts to connect to all hosts of `launch`.
    HostPool(const Launch& launch, const Launch::Elastic& limits);

    const std::vector<HostConnection>& Hosts() const { return m_hosts; }

    /// Returns the .ckp file of the checkpoint that rank 0 has last saved or opened.
    const std::optional<std::string>& LastCheckpoint() const { return m_lastCheckpoint; }

    /// Returns the last signal that has told the launcher to end, or 0. SIGUSR1 does so only between two attempts.
    int Interruption() const { return m_interruption; }

    /// Kills what is left of the last attempt, and waits until each host has confirmed that or is down.
    void Reset();

    /// Waits for a moment between two attempts.
    void Idle();

    /// Starts an attempt. `hostOfRank` has indices into Hosts, which must be up.
    void Start(const Launch& launch, const std::vector<size_t>& hostOfRank);

    /// These say whether, since Start, a host of the attempt has gone or is leaving, and the launcher has got SIGUSR1.
    bool HasLostHost() const { return m_attempt.hasLostHost; }
    bool HasPreemptionNotice() const { return m_attempt.hasPreemptionNotice; }

    /// Ends the agents, waits for the rest of the workers' output, and gives back what the job has reserved.
    void Close();

    Event Next() override;
    bool AreActive() const override { return !m_events.empty() || !m_attempt.hostOfRunningRank.empty(); }
    void Signal(int signal) override;

private:
    struct AttemptState
    {
        std::set<size_t> hosts;
        std::map<size_t, size_t> hostOfRunningRank;
        bool hasLostHost = false;
        bool hasPreemptionNotice = false;
    };

    void Poll();
    void HandleSignal(int signal);
    void HandleMessage(const HostMessage& message);
    void NoteLosses();

    Seconds m_hostTimeout;
    std::unique_ptr<HostTransport> m_transport;
    std::vector<HostConnection> m_hosts;
    AttemptState m_attempt;
    std::deque<Event> m_events;
    std::optional<std::string> m_lastCheckpoint;
    int m_interruption = 0;
};
} // namespace lockstep::tools
