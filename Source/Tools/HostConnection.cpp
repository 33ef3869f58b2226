#include "Tools/HostConnection.h"

#include <boost/algorithm/string/trim.hpp>
#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <utility>

namespace lockstep::tools
{
namespace
{
constexpr Seconds ShortestPause{0.5};
constexpr Seconds LongestRetryPeriod{10};

// Each loss of a host costs the work since the last checkpoint. So a host that is lost again and again is left out for
// twice as long each time, until it has stayed up for a while.
constexpr Seconds LongestCooldown{300};
constexpr Seconds TimeToProveStable{600};
} // namespace

HostConnection::HostConnection(Launch::Host host, Seconds hostTimeout, HostTransport& transport, size_t index)
    : m_host(std::move(host)), m_machine(m_host.name), m_timeout(hostTimeout), m_transport(&transport), m_index(index)
{
    Connect();
}

void HostConnection::Connect()
{
    m_transport->Open(m_index);
    m_isOpen = true;
    m_state = m_transport->IsScheduled() ? State::Unplaced : State::Connecting;
    m_lastHeard = Clock::now();
    m_lastWords.clear();
    m_unansweredResets = 1;
    const auto milliseconds = static_cast<size_t>(std::ceil(std::min(m_timeout.count(), 1e9) * 1000));
    HostMessage setup{HostMessage::Kind::Setup, milliseconds, {std::filesystem::current_path()}};
    if (m_transport->IsScheduled())
        setup.words.emplace_back("shared");
    m_transport->Send(m_index, setup.Text());
    m_transport->Send(m_index, HostMessage{HostMessage::Kind::Reset}.Text());
}

void HostConnection::Report(const std::string& news)
{
    m_transport->Report(m_index, fmt::format("lockstep: host {} {}\n", m_host.name, news));
}

void HostConnection::Send(const HostMessage& message)
{
    if (HasAgent())
        m_transport->Send(m_index, message.Text());
}

void HostConnection::Reset(const std::optional<std::string>& checkpoint)
{
    m_unansweredResets += HasAgent() ? 1 : 0;
    Send({HostMessage::Kind::Reset, 0, checkpoint ? Words{*checkpoint} : Words()});
}

void HostConnection::Close()
{
    if (HasAgent())
        Send({HostMessage::Kind::Quit});
    else
        m_transport->Kill(m_index);
    m_state = State::Closed;
}

void HostConnection::GoDown(const std::string& reason)
{
    const TimePoint now = Clock::now();
    if (HasAgent())
    {
        Report(IsUp() ? "is lost: " + reason : "has left");
        m_cooldown = std::clamp(now > m_upSince + TimeToProveStable ? Seconds() : 2 * m_cooldown, ShortestPause,
                                LongestCooldown);
        m_retryPeriod = {};
        m_nextTry = now + m_cooldown;
    }
    else
    {
        if (std::exchange(m_reportedReason, reason) != reason)
            Report("cannot be reached: " + reason);
        m_retryPeriod = std::clamp(1.5 * m_retryPeriod, ShortestPause, LongestRetryPeriod);
        m_nextTry = now + m_retryPeriod;
    }
    m_state = State::Down;
    m_isFirstContact = false;
    m_transport->Kill(m_index);
}

std::optional<HostMessage> HostConnection::Handle(const Event& event)
{
    m_isOpen = m_isOpen && event.kind != Event::Kind::Ended;
    if (m_state == State::Down || m_state == State::Closed)
        return std::nullopt;
    if (event.kind == Event::Kind::Ended)
    {
        GoDown(m_lastWords.empty() ? "its connection has closed" : m_lastWords);
        return std::nullopt;
    }
    std::optional<HostMessage> message = HostMessage::Parse(event.line);
    if (!message)
    {
        if (std::string text = boost::trim_copy(event.line); !text.empty() && !text.starts_with('\x1e'))
            m_lastWords = std::move(text);
        return std::nullopt;
    }
    m_lastHeard = Clock::now();
    m_lastWords.clear();
    if (message->kind == HostMessage::Kind::Leaving && IsUp())
    {
        Report(fmt::format("is leaving, because its agent has got signal {}", message->number));
        m_state = State::Leaving;
    }
    if (message->kind == HostMessage::Kind::Queued && m_state == State::Unplaced)
        m_isFirstContact = false;
    if (message->kind == HostMessage::Kind::Placed)
    {
        m_host = {message->words.at(0), m_host.workers, message->words.at(2)};
        m_machine = message->words.at(1);
        m_state = State::Connecting;
    }
    if (message->kind != HostMessage::Kind::Ready)
        return message;
    m_ready = *message;
    --m_unansweredResets;
    if (m_state == State::Connecting)
    {
        if (!std::exchange(m_isFirstContact, false))
            Report("is available");
        m_state = State::Up;
        m_upSince = m_lastHeard;
        m_reportedReason.clear();
    }
    return std::nullopt;
}

void HostConnection::Tick()
{
    const TimePoint now = Clock::now();
    if (m_state == State::Down && !m_isOpen && now > m_nextTry)
        Connect();
    if (m_state == State::Down || m_state == State::Closed || m_state == State::Unplaced)
        return;
    m_isSilent = now > m_lastHeard + m_timeout;
    if (m_isSilent)
        return GoDown(fmt::format("it has not answered for {:g} s", m_timeout.count()));
    if (now < m_nextHeartbeat)
        return;
    m_nextHeartbeat = now + m_timeout / 10;
    Send({HostMessage::Kind::Heartbeat});
}
} // namespace lockstep::tools
