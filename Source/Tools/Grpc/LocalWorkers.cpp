#include "Tools/Grpc/LocalWorkers.h"

#include "Base/Errors.h"
#include "Base/LocalSocket.h"

#include <sys/un.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace lockstep::tools
{
LocalWorkers::LocalWorkers(std::function<void(Channel::Bytes)> forward)
    : m_forward(std::move(forward)), m_listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))
{
    // An address without a name makes the kernel choose one in the abstract namespace, which leaves no file behind.
    sockaddr_un address{AF_UNIX, {}};
    socklen_t size = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(m_listener, generic, sizeof(sa_family_t)) != 0 || listen(m_listener, SOMAXCONN) != 0 ||
        getsockname(m_listener, generic, &size) != 0)
        ThrowRuntimeError("cannot make a socket for the workers: {}", std::strerror(errno));
    m_name = address.sun_path + 1;
}

void LocalWorkers::Start(size_t first, size_t count, size_t total)
{
    for (const auto& [rank, worker] : std::exchange(m_workers, {}))
        close(worker.socket);
    for (size_t rank = first; rank < first + count; ++rank)
        m_workers[static_cast<uint32_t>(rank)];
    m_total = total;
}

bool LocalWorkers::Deliver(const Channel::Bytes& bytes)
{
    const Packet packet = Packet::Parse(*bytes).value_or(Packet());
    for (const uint32_t rank : packet.recipients)
    {
        const auto found = m_workers.find(rank);
        if (found == m_workers.end() || found->second.hasEnded || packet.header.program < found->second.program)
            continue;
        Worker& worker = found->second;
        worker.queuedBytes += bytes->size();
        if (worker.queuedBytes > 3 * WindowBytes)
            return false;
        worker.queues[packet.header.program].push_back(bytes);
        Flush(worker);
    }
    return true;
}

void LocalWorkers::Flush(Worker& worker)
{
    while (worker.HasBacklog())
    {
        std::deque<Channel::Bytes>& queue = worker.queues[worker.program];
        if (!TrySendPacket(worker.socket, *queue.front()))
            return;
        worker.queuedBytes -= queue.front()->size();
        queue.pop_front();
        if (queue.empty())
            worker.queues.erase(worker.program);
    }
}

void LocalWorkers::Route(const Packet& packet)
{
    const auto bytes = std::make_shared<const std::string>(packet.Bytes());
    Deliver(bytes);
    if (!std::ranges::all_of(packet.recipients, [&](uint32_t rank) { return m_workers.contains(rank); }))
        m_forward(bytes);
}

void LocalWorkers::EndProgram(uint32_t rank, Worker& worker)
{
    close(std::exchange(worker.socket, -1));
    for (const Channel::Bytes& unread : worker.queues[worker.program])
        worker.queuedBytes -= unread->size();
    worker.queues.erase(worker.program);
    Packet gone{{Packet::Kind::Gone, rank, 0, worker.program++}, std::vector<uint32_t>(m_total)};
    std::iota(gone.recipients.begin(), gone.recipients.end(), 0);
    Route(gone);
}

void LocalWorkers::ReadFrom(uint32_t rank, Worker& worker)
{
    while (worker.socket >= 0)
    {
        const std::optional<std::string_view> bytes = ReceivePacket(worker.socket, m_buffer);
        if (!bytes)
            return EndProgram(rank, worker);
        std::optional<Packet> packet = Packet::Parse(*bytes);
        if (!packet || packet->header.kind == Packet::Kind::Control)
            return;
        packet->header.sender = rank;
        packet->header.program = worker.program;
        Route(*packet);
    }
}

void LocalWorkers::End(size_t rank)
{
    Serve();
    const auto found = m_workers.find(static_cast<uint32_t>(rank));
    if (found == m_workers.end())
        return;
    if (found->second.socket >= 0) // A process that the worker has left behind still has the socket.
        EndProgram(found->first, found->second);
    found->second.hasEnded = true;
    EndProgram(found->first, found->second); // The other ranks may wait for this one in their next program.
}

void LocalWorkers::Accept()
{
    for (int socket = 0; (socket = accept4(m_listener, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;)
        IsPeerThisUser(socket) ? m_unnamed.push_back(socket) : void(close(socket));
    std::erase_if(m_unnamed, [&](int socket) {
        const std::optional<std::string_view> bytes = ReceivePacket(socket, m_buffer);
        if (bytes && bytes->empty())
            return false;
        const std::optional<Packet> hello = Packet::Parse(bytes.value_or(""));
        const auto found = hello ? m_workers.find(hello->header.sender) : m_workers.end();
        if (found != m_workers.end())
            ReadFrom(found->first, found->second); // This finds the end of the rank's previous program.
        if (found != m_workers.end() && found->second.socket < 0 && !found->second.hasEnded)
            found->second.socket = socket;
        else
            close(socket);
        return true;
    });
}

void LocalWorkers::Serve()
{
    Accept();
    for (auto& [rank, worker] : m_workers)
    {
        ReadFrom(rank, worker);
        Flush(worker);
    }
}

std::vector<pollfd> LocalWorkers::Sockets() const
{
    std::vector<pollfd> sockets{{m_listener, POLLIN, 0}};
    for (const int socket : m_unnamed)
        sockets.push_back({socket, POLLIN, 0});
    for (const auto& [rank, worker] : m_workers)
        sockets.push_back({worker.socket, static_cast<short>(worker.HasBacklog() ? POLLIN | POLLOUT : POLLIN), 0});
    return sockets;
}

bool LocalWorkers::HasBacklog() const
{
    return std::ranges::any_of(m_workers, [](const auto& entry) { return entry.second.HasBacklog(); });
}
} // namespace lockstep::tools
