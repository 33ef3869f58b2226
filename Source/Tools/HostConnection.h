// The launcher's connection to one host of an elastic job. It finds out whether the host is up, says when that changes,
// and keeps trying to reach a host that is down.
#pragma once

#include "Tools/HostMessage.h"
#include "Tools/HostTransport.h"

namespace lockstep::tools
{
class HostConnection
{
public:
    /// Starts to open the connection `index` of `transport`.
    HostConnection(Launch::Host host, Seconds hostTimeout, HostTransport& transport, size_t index);

    /// Under a scheduler, the host is a slot for one worker, and has the name of the machine on which it was last
    /// placed.
    const Launch::Host& Host() const { return m_host; }

    /// Returns the scheduler's id of that machine, or else the host's name.
    const std::string& Machine() const { return m_machine; }

    /// Returns whether the host can take workers.
    bool IsUp() const { return m_state == State::Up; }

    /// Returns whether the agent is running, as it still is while the host leaves the job.
    bool HasAgent() const { return IsUp() || m_state == State::Leaving; }

    /// Returns whether the host is down because it has stopped answering, rather than closed its connection.
    bool IsSilent() const { return m_isSilent; }

    /// Returns whether an answer is outstanding, to Reset or to the first attempt to connect.
    bool IsAwaited() const { return m_isFirstContact || (HasAgent() && m_unansweredResets != 0); }

    /// Returns whether the connection has not ended yet.
    bool IsOpen() const { return m_isOpen; }

    /// These return what the agent said in its answer to the last Reset.
    size_t FreePort() const { return m_ready.number; }
    bool SeesCheckpoint() const { return !m_ready.words.empty(); }

    /// Does nothing unless the agent is running.
    void Send(const HostMessage& message);

    /// Has the agent kill what is left of an attempt, and look for the checkpoint with that .ckp file.
    void Reset(const std::optional<std::string>& checkpoint);

    /// Ends the connection for good.
    void Close();

    /// Takes an event of the connection, and returns the message that it holds about a worker, if any.
    std::optional<HostMessage> Handle(const Event& event);

    /// Sends heartbeats, notices silence and reconnects. Call it regularly.
    void Tick();

private:
    enum class State : uint8_t
    {
        Unplaced,
        Connecting,
        Up,
        Leaving,
        Down,
        Closed,
    };

    void Connect();
    void GoDown(const std::string& reason);
    void Report(const std::string& news);

    Launch::Host m_host;
    std::string m_machine;
    Seconds m_timeout;
    HostTransport* m_transport;
    size_t m_index;
    State m_state = State::Down;
    bool m_isOpen = false;
    bool m_isSilent = false;
    bool m_isFirstContact = true;
    size_t m_unansweredResets = 0;
    HostMessage m_ready{HostMessage::Kind::Ready};
    std::string m_lastWords;      // The last line from ssh or the agent that was no message.
    std::string m_reportedReason; // Why the host was last said to be out of reach.
    TimePoint m_upSince;
    TimePoint m_lastHeard;
    TimePoint m_nextHeartbeat;
    TimePoint m_nextTry;
    Seconds m_retryPeriod{};
    Seconds m_cooldown{};
};
} // namespace lockstep::tools
