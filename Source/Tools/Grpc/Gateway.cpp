#include "Tools/Grpc/Gateway.h"

#include "Tools/Grpc/LauncherPipe.h"
#include "Tools/Grpc/LocalWorkers.h"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include <thread>

namespace lockstep::tools
{
namespace
{
// The main thread serves the workers and the launcher. Another connects to the coordinator, again and again, and reads
// from it.
class Gateway
{
public:
    explicit Gateway(const GatewayOptions& options)
        : m_options(options), m_credentials(CurrentCredentials()),
          m_workers([this](Channel::Bytes packet) { m_channel.Send(std::move(packet)); })
    {
    }

    [[noreturn]] void Run()
    {
        TellLauncher(fmt::format("gateway {} {}", m_workers.SocketName(), getpid()));
        std::thread([this] { KeepConnected(); }).detach();
        for (std::unique_lock lock(m_mutex);;)
        {
            std::vector<pollfd> sockets = m_workers.Sockets();
            sockets.insert(sockets.end(), {{STDIN_FILENO, POLLIN, 0}, {m_wakeUp, POLLIN, 0}});
            lock.unlock();
            poll(sockets.data(), sockets.size(), m_leftAt ? 5 : 50);
            eventfd_t ignored = 0;
            eventfd_read(m_wakeUp, &ignored);
            lock.lock();

            // The other sites should hear of a signal before they see the workers that it has ended go.
            for (const std::string& line : LinesFromLauncher())
                TakeOwnLine(line);
            m_workers.Serve();
            WatchCoordinator();
        }
    }

private:
    Credentials CurrentCredentials() const
    {
        return m_options.files ? ReadCredentials(*m_options.files) : ReadInvitation(m_options.invitation);
    }

    // After this long without a heartbeat, a connection is given up for a new one.
    std::chrono::duration<double> StaleAfter() const
    {
        return std::clamp(m_options.hostTimeout / 3, {std::chrono::milliseconds(1500)}, {std::chrono::seconds(20)});
    }

    [[noreturn]] static void Fail(const std::string& cause)
    {
        TellLauncher(fmt::format("lost 0 {} {}", MostWorkersAtSites, cause));
        std::_Exit(EXIT_FAILURE);
    }

    static std::string ProxyInUse()
    {
        for (const char* variable : {"grpc_proxy", "https_proxy", "http_proxy"})
            if (std::getenv(variable))
                return fmt::format(" ({} names a proxy, which no_proxy can rule out)", variable);
        return "";
    }

    void WatchCoordinator()
    {
        const auto now = AwakeClock::now();
        if (m_leftAt && (m_channel.IsAllAcknowledged() || now - *m_leftAt > std::chrono::seconds(3)))
            std::_Exit(EXIT_SUCCESS);
        if (m_channel.Silence() > m_options.hostTimeout)
            Fail(fmt::format(fmt::runtime(m_channel.HasEverHeard()
                                              ? "the coordinator at {} is lost: it has not answered for {:g} s: {}{}"
                                              : "cannot reach the coordinator at {} within {:g} s: {}{}"),
                             m_options.address, m_options.hostTimeout.count(), m_lastFault, ProxyInUse()));
        if (m_channel.Silence() > StaleAfter() && now - m_connectedAt > StaleAfter())
            m_channel.Disconnect();
    }

    void TakeOwnLine(const std::string& text)
    {
        ControlLine line(text);
        if (line.Kind() == "ended")
            m_workers.End(line.Next());
        if (line.Kind() == "bye" && !m_channel.HasEverHeard())
            std::_Exit(EXIT_SUCCESS);
        if (line.Kind() == "bye")
            m_leftAt = AwakeClock::now();
        m_channel.Send(std::make_shared<const std::string>(ControlPacket(text)));
    }

    bool Take(std::string bytes)
    {
        if (const std::optional<Packet> packet = Packet::Parse(bytes);
            packet && packet->header.kind == Packet::Kind::Control)
        {
            ControlLine line(packet->payload);
            if (const size_t first = line.Next(); line.Kind() == "start")
                m_workers.Start(first, m_options.workers, std::min(line.Next(), MostWorkersAtSites));
            if (line.Kind() != "gateway")
                TellLauncher(packet->payload);
            return true;
        }
        const bool hadBacklog = m_workers.HasBacklog();
        if (!m_workers.Deliver(std::make_shared<const std::string>(std::move(bytes))))
            Fail("another site sends more than its window allows");
        if (!hadBacklog && m_workers.HasBacklog())
            eventfd_write(m_wakeUp, 1);
        return true;
    }

    std::string Distrust(const std::string& reason) const
    {
        return m_options.files
                   ? fmt::format(
                         "the TLS handshake with {} has failed: each end's authority must have signed the other's "
                         "certificate, and the coordinator's must name that host ({})",
                         m_options.address, reason)
                   : fmt::format(
                         "the invitation '{}' is not for the coordinator at {}, or that is no coordinator: each "
                         "start of a coordinator writes new invitations",
                         m_options.invitation.string(), m_options.address);
    }

    void KeepConnected()
    try
    {
        Greeting greeting{RandomToken(), m_options.workers};
        for (size_t failures = 0, distrusts = 0;; ++failures)
        {
            bool hasWorked = false;
            const CallEnd end =
                Dial(m_options.address, m_credentials, m_options.files ? "" : CoordinatorName, greeting,
                     duration_cast<std::chrono::milliseconds>(StaleAfter()), [&](Stream& stream) {
                         std::unique_lock lock(m_mutex);
                         m_connectedAt = AwakeClock::now();
                         m_channel.Run(stream, lock, [this](std::string bytes) { return Take(std::move(bytes)); });
                         hasWorked = m_channel.Silence() < AwakeClock::now() - m_connectedAt;
                     });
            std::unique_lock lock(m_mutex);
            greeting.resumes = m_channel.HasEverHeard();
            failures = hasWorked ? 0 : failures;
            m_lastFault = end.reason;
            if (end.kind == CallEnd::Kind::Refused)
                Fail(fmt::format("the coordinator at {} refuses this site: {}", m_options.address, end.reason));
            // Under TLS 1.3, a client whose certificate is refused sees only that the connection closes.
            const bool isUntrusted =
                end.kind == CallEnd::Kind::Untrusted || (m_options.files && end.reason.ends_with("Socket closed"));
            if (isUntrusted && !greeting.resumes && ++distrusts == 3)
                Fail(Distrust(end.reason));
            if (failures == 0 && !m_leftAt && (greeting.resumes || !isUntrusted))
                TellLauncher(fmt::format("note {} the coordinator at {} ({}), and trying again for up to {:g} s",
                                         greeting.resumes ? "cut off from" : "cannot reach", m_options.address,
                                         end.reason, m_options.hostTimeout.count()));
            lock.unlock();
            std::this_thread::sleep_for(std::chrono::milliseconds(std::min<size_t>(50 + 200 * failures, 1000)));
            if (!greeting.resumes) // A coordinator that has just started again may have replaced the invitation.
                m_credentials = CurrentCredentials();
        }
    }
    catch (const std::exception& error)
    {
        Fail(error.what());
    }

    const GatewayOptions& m_options;
    Credentials m_credentials;
    int m_wakeUp = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

    std::mutex m_mutex; // Guards the members below.
    Channel m_channel;
    LocalWorkers m_workers;
    std::string m_lastFault = "there is no answer";
    AwakeClock::time_point m_connectedAt;
    std::optional<AwakeClock::time_point> m_leftAt;
};
} // namespace

void RunGateway(const GatewayOptions& options)
{
    Gateway(options).Run();
}
} // namespace lockstep::tools
