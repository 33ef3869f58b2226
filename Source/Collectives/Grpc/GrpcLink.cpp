#include "Collectives/Grpc/GrpcLink.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/LocalSocket.h"

#include <poll.h>
#include <sys/un.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

namespace lockstep
{
namespace
{
// The gateway and the coordinator deliver every packet once and in order, whatever happens to their connections. A
// message is cut into packets, and the packets that several peers are to get leave the site only once.
class GrpcLink final : public Link
{
public:
    GrpcLink(int socket, size_t rank, size_t size)
        : Link(rank, size), m_socket(socket), m_window(WindowBytes / std::max<size_t>(size - 1, 1)), m_peers(size)
    {
        TrySend({{Packet::Kind::Hello, static_cast<uint32_t>(rank)}});
    }

    ~GrpcLink() override { close(m_socket); }

    void ExchangeTagged(std::span<const Transfer> transfers, uint64_t tag, const WaitContext& wait) override
    {
        std::vector<Multicast> sends = MulticastsOf(transfers);
        std::vector<Transfer> receives(transfers.begin(), transfers.end());
        for (Waiter waiter(wait);;)
        {
            std::vector<size_t> late;
            bool isSocketFull = false;
            {
                const std::scoped_lock lock(m_mutex);
                ReadSocket();
                for (Transfer& receive : receives)
                    if (!Receive(receive, tag))
                        late.push_back(receive.peer);
                isSocketFull = !SendCredits();
                for (Multicast& send : sends)
                {
                    isSocketFull = isSocketFull || !Send(send, tag);
                    if (!send.data.empty())
                        late.insert(late.end(), send.recipients.begin(), send.recipients.end());
                }
                if (late.empty())
                    return;
                RequirePresent(late, wait);
            }
            AwaitSocket(isSocketFull ? POLLIN | POLLOUT : POLLIN, std::chrono::milliseconds(20));
            if (waiter.IsReportDue())
                waiter.Report(FormatRanks(late));
        }
    }

    // A rank may exit right after the notice of its failure, so the notice waits a moment for room in the socket.
    void DeliverNotice(size_t peer, const Notice& notice) override
    {
        const Packet packet{{Packet::Kind::Notice},
                            {static_cast<uint32_t>(peer)},
                            {reinterpret_cast<const char*>(&notice), sizeof notice}};
        if (TrySend(packet))
            return;
        AwaitSocket(POLLOUT, std::chrono::seconds(1));
        TrySend(packet);
    }

    std::vector<Notice> ReceiveNotices() override
    {
        const std::scoped_lock lock(m_mutex);
        ReadSocket();
        return std::exchange(m_notices, {});
    }

    bool IsDisconnected(size_t peer) override
    {
        const std::scoped_lock lock(m_mutex);
        ReadSocket();
        return m_peers[peer].isGone;
    }

    void Leave() override { shutdown(m_socket, SHUT_RDWR); }
    bool AllowsBackground() const override { return true; }
    bool IsWideArea() const override { return true; }

private:
    struct Piece
    {
        uint64_t tag;
        size_t cost;
        std::string data;
    };

    struct Peer
    {
        std::deque<Piece> arrived;
        size_t inFlight = 0;   // The cost of the packets to this peer for which no credit has come back.
        size_t creditOwed = 0; // The cost of its packets that have been used since the last credit.
        bool isGone = false;
    };

    struct Multicast
    {
        std::span<const std::byte> data; // What is still to be sent.
        std::vector<uint32_t> recipients;
    };

    static std::vector<Multicast> MulticastsOf(std::span<const Transfer> transfers)
    {
        std::vector<Multicast> sends;
        for (const Transfer& transfer : transfers)
        {
            if (transfer.outgoing.empty())
                continue;
            if (sends.empty() || sends.back().data.data() != transfer.outgoing.data() ||
                sends.back().data.size() != transfer.outgoing.size())
                sends.push_back({transfer.outgoing, {}});
            sends.back().recipients.push_back(static_cast<uint32_t>(transfer.peer));
        }
        return sends;
    }

    bool TrySend(const Packet& packet) const { return TrySendPacket(m_socket, packet.Bytes()); }

    void AwaitSocket(int events, std::chrono::milliseconds longest) const
    {
        pollfd socket{m_socket, static_cast<short>(events), 0};
        poll(&socket, 1, static_cast<int>(longest.count()));
    }

    void RequirePresent(std::span<const size_t> peers, const WaitContext& wait) const
    {
        for (const size_t peer : peers)
            if (m_peers[peer].isGone)
                throw std::runtime_error(wait.PeerLeftMessage(peer));
        if (m_isClosed)
            ThrowRuntimeError("the connection to the coordinator is lost, but {} is needed in {}", FormatRanks(peers),
                              wait.StepOrActivity());
    }

    void ReadSocket()
    {
        while (!m_isClosed)
        {
            const std::optional<std::string_view> bytes = ReceivePacket(m_socket, m_buffer);
            m_isClosed = !bytes;
            if (!bytes || bytes->empty())
                return;
            if (const std::optional<Packet> packet = Packet::Parse(*bytes); packet && packet->header.sender < Size())
                Take(*packet);
        }
    }

    void Take(const Packet& packet)
    {
        Peer& peer = m_peers[packet.header.sender];
        if (packet.header.kind == Packet::Kind::Data)
            peer.arrived.push_back({packet.header.number, packet.Cost(), std::string(packet.payload)});
        else if (packet.header.kind == Packet::Kind::Credit)
            peer.inFlight -= std::min(peer.inFlight, packet.header.number);
        else if (packet.header.kind == Packet::Kind::Gone)
            peer.isGone = true;
        if (packet.header.kind != Packet::Kind::Notice || packet.payload.size() != sizeof(Notice))
            return;
        // The coordinator vouches only for the packet's sender, and not for what another site writes into a notice.
        Notice& notice = m_notices.emplace_back();
        packet.payload.copy(reinterpret_cast<char*>(&notice), sizeof notice);
        notice.sender = packet.header.sender;
        notice.error.back() = '\0';
        if (notice.call)
            notice.call->activity.back() = '\0';
    }

    // Returns whether the message is complete. The pieces of another call stay where they are, until the CallMonitor
    // finds the mismatch.
    bool Receive(Transfer& transfer, uint64_t tag)
    {
        Peer& peer = m_peers[transfer.peer];
        for (; !transfer.incoming.empty() && !peer.arrived.empty(); peer.arrived.pop_front())
        {
            const Piece& piece = peer.arrived.front();
            if (piece.tag != tag || piece.data.size() > transfer.incoming.size())
                break;
            piece.data.copy(reinterpret_cast<char*>(transfer.incoming.data()), piece.data.size());
            transfer.incoming = transfer.incoming.subspan(piece.data.size());
            peer.creditOwed += piece.cost;
        }
        return transfer.incoming.empty();
    }

    // These two return false if they have stopped because the socket is full.
    bool SendCredits()
    {
        for (uint32_t rank = 0; rank < m_peers.size(); ++rank)
        {
            size_t& owed = m_peers[rank].creditOwed;
            if (owed < m_window / 4)
                continue;
            if (!TrySend({{Packet::Kind::Credit, 0, owed}, {rank}}))
                return false;
            owed = 0;
        }
        return true;
    }

    bool Send(Multicast& send, uint64_t tag)
    {
        while (!send.data.empty())
        {
            const size_t bytes = std::min(send.data.size(), Packet::PayloadBytes);
            const Packet packet{{Packet::Kind::Data, 0, tag},
                                send.recipients,
                                {reinterpret_cast<const char*>(send.data.data()), bytes}};
            if (std::ranges::any_of(send.recipients,
                                    [&](size_t rank) { return m_peers[rank].inFlight + packet.Cost() > m_window; }))
                return true;
            if (!TrySend(packet))
                return false;
            for (const size_t rank : send.recipients)
                m_peers[rank].inFlight += packet.Cost();
            send.data = send.data.subspan(bytes);
        }
        return true;
    }

    int m_socket;
    size_t m_window; // For each peer.

    // A wait in shared memory asks IsDisconnected while the background thread may be in an exchange.
    std::mutex m_mutex;
    std::vector<Peer> m_peers;
    std::vector<Notice> m_notices;
    std::string m_buffer;
    bool m_isClosed = false;
};
} // namespace

void RequireGateway()
{
    if (IsSet(GatewayVariable))
        return;
#ifdef LOCKSTEP_WITHOUT_PART
    ThrowRuntimeError("the back end grpc is not available, because " LOCKSTEP_WITHOUT_PART);
#else
    ThrowRuntimeError("the back end grpc is not available, because no site has started this program: run it with "
                      "`lockstep run mode=real comm=grpc join=HOST:PORT invite=FILE -- PROGRAM`");
#endif
}

std::shared_ptr<Link> ConnectOverGrpc(const Launch& launch)
{
    sockaddr_un address{AF_UNIX, {}};
    const size_t length = TextSetting(GatewayVariable, "").copy(address.sun_path + 1, sizeof address.sun_path - 1);
    const int gateway = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (gateway < 0)
        ThrowRuntimeError("cannot make a socket: {}", std::strerror(errno));
    if (connect(gateway, reinterpret_cast<const sockaddr*>(&address),
                static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length)) != 0 ||
        !IsPeerThisUser(gateway))
    {
        close(gateway);
        ThrowRuntimeError("cannot reach this site's gateway: a worker must run as the same user, and in the same "
                          "network namespace, as the `lockstep run` that has started it");
    }
    return std::make_shared<GrpcLink>(gateway, launch.rank.value_or(0), launch.count);
}
} // namespace lockstep
