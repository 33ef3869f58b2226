#include "Tools/HostPool.h"

#include "Base/Elastic.h"

#include <algorithm>
#include <utility>

namespace lockstep::tools
{
HostPool::HostPool(const Launch& launch, const Launch::Elastic& limits)
    : m_hostTimeout(limits.hostTimeout),
      m_transport(launch.ray ? NewRayTransport(*launch.ray, limits) : NewSshTransport(launch.hosts))
{
    m_hosts.reserve(launch.hosts.size());
    for (const Launch::Host& host : launch.hosts)
        m_hosts.emplace_back(host, m_hostTimeout, *m_transport, m_hosts.size());
}

void HostPool::Reset()
{
    for (HostConnection& host : m_hosts)
        host.Reset(m_lastCheckpoint);
    while (m_interruption == 0 && std::ranges::any_of(m_hosts, &HostConnection::IsAwaited))
        Idle();
}

void HostPool::Idle()
{
    Poll();
    for (const Event& event : std::exchange(m_events, {}))
        if (event.kind == Event::Kind::Signal && event.number == SIGUSR1)
            m_interruption = SIGUSR1;
}

void HostPool::Start(const Launch& launch, const std::vector<size_t>& hostOfRank)
{
    m_attempt = {};
    const std::vector<Command> commands = CommandsOf(launch);
    for (size_t rank = 0; rank < commands.size(); ++rank)
    {
        m_hosts[hostOfRank[rank]].Send({HostMessage::Kind::Start, rank, WordsOf(commands[rank])});
        m_attempt.hosts.insert(hostOfRank[rank]);
        m_attempt.hostOfRunningRank[rank] = hostOfRank[rank];
    }
}

void HostPool::Close()
{
    std::ranges::for_each(m_hosts, &HostConnection::Close);
    const TimePoint limit = Clock::now() + (m_interruption == 0 ? m_hostTimeout : Seconds(2));
    for (const int before = m_interruption;
         m_interruption == before && Clock::now() < limit && std::ranges::any_of(m_hosts, &HostConnection::IsOpen);)
        Idle();
    m_transport->Release();
}

Event HostPool::Next()
{
    if (m_events.empty())
        Poll();
    if (m_events.empty())
        return {};
    Event event = std::move(m_events.front());
    m_events.pop_front();
    return event;
}

void HostPool::Signal(int signal)
{
    for (const size_t host : m_attempt.hosts)
        m_hosts[host].Send({HostMessage::Kind::Signal, static_cast<size_t>(signal)});
}

void HostPool::Poll()
{
    const Event event = m_transport->Next();
    if (event.kind == Event::Kind::Signal)
        HandleSignal(event.number);
    if (event.kind == Event::Kind::Line || event.kind == Event::Kind::Ended)
        if (const std::optional<HostMessage> message = m_hosts[event.child].Handle(event))
            HandleMessage(*message);
    std::ranges::for_each(m_hosts, &HostConnection::Tick);
    NoteLosses();
}

// Ctrl-Z suspends only the workers. The heartbeats go on, so that no host counts as lost.
void HostPool::HandleSignal(int signal)
{
    if (signal == SIGTSTP || signal == SIGCONT)
        return Signal(signal);
    m_events.push_back({Event::Kind::Signal, 0, signal});
    if (signal == SIGUSR1)
        m_attempt.hasPreemptionNotice = true;
    else if (signal != SIGUSR2)
        m_interruption = signal;
}

void HostPool::HandleMessage(const HostMessage& message)
{
    if (message.kind == HostMessage::Kind::Ended && m_attempt.hostOfRunningRank.erase(message.number) != 0)
        m_events.push_back({Event::Kind::Ended, message.number, std::stoi(message.words.at(0))});
    if (message.kind != HostMessage::Kind::Line)
        return;
    std::string line = message.words.at(0);
    if (const size_t mark = line.find(CheckpointMark); mark != std::string::npos)
    {
        const size_t start = mark + CheckpointMark.size();
        if (message.number == 0)
            m_lastCheckpoint = line.substr(start, line.size() - 1 - start);
        if (mark == 0)
            return;
        line.replace(mark, std::string::npos, "\n");
    }
    m_events.push_back({Event::Kind::Line, message.number, 0, std::move(line)});
}

void HostPool::NoteLosses()
{
    if (std::ranges::all_of(m_attempt.hosts, [&](size_t host) { return m_hosts[host].IsUp(); }))
        return;
    m_attempt.hasLostHost = true;
    bool hasSilentWorker = false;
    std::erase_if(m_attempt.hostOfRunningRank, [&](const auto& rankAndHost) {
        const HostConnection& host = m_hosts[rankAndHost.second];
        if (host.HasAgent())
            return false;
        hasSilentWorker = hasSilentWorker || host.IsSilent();
        m_events.push_back({Event::Kind::Ended, rankAndHost.first, SIGKILL});
        return true;
    });
    // The others would wait for a silent worker in vain. One whose host has only closed its connection may still be
    // saving together with them, so they get the usual grace period.
    if (hasSilentWorker)
        Signal(SIGKILL);
}
} // namespace lockstep::tools
