// The Unix socket between a worker and its site's gateway.
#pragma once

#include "Base/Sites.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace lockstep
{
/// Anyone on the host can reach a socket in the abstract namespace, or take its name, so both ends check this.
inline bool IsPeerThisUser(int socket)
{
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/// Returns false if the socket has no room at the moment. A packet for a closed socket is dropped, because the next
/// ReceivePacket finds the close.
inline bool TrySendPacket(int socket, std::string_view bytes)
{
    return send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 ||
           (errno != EAGAIN && errno != EINTR && errno != ENOBUFS);
}

/// Returns the bytes of the next packet, which are in `buffer`, or none if no packet is waiting. Returns nullopt once
/// the peer has closed the socket and all of its packets have been read.
inline std::optional<std::string_view> ReceivePacket(int socket, std::string& buffer)
{
    buffer.resize(Packet::MostBytes);
    ssize_t size = 0;
    // A peer that exits with unread packets causes one ECONNRESET, which comes before the packets that it has sent.
    do
        size = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size == 0 || (size < 0 && errno != EAGAIN))
        return std::nullopt;
    return std::string_view(buffer.data(), size < 0 ? 0 : static_cast<size_t>(size));
}
} // namespace lockstep
