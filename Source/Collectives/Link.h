// Point-to-point messages between the workers of a job. This is the only thing that a back end (MPI, Gloo or serial)
// must provide, because LinkCollectives builds every collective from it.
#pragma once

#include "Collectives/WaitContext.h"

namespace lockstep
{
/// A send to a peer and a receive from it, like MPI_Sendrecv. The peer must make the matching transfer, with the two
/// sizes swapped. One of the two directions may be empty.
struct Transfer
{
    size_t peer;
    std::span<const std::byte> outgoing;
    std::span<std::byte> incoming;
};

class Link
{
public:
    Link(size_t rank, size_t size) : m_rank(rank), m_size(size) {}
    virtual ~Link() = default;

    size_t Rank() const { return m_rank; }
    size_t Size() const { return m_size; }

    /// Runs all the transfers concurrently, and returns when they are complete. There may be at most one for each peer.
    /// If a peer times out or has left, this throws an error that names the peer, and must not be called again.
    virtual void Exchange(std::span<const Transfer> transfers, const WaitContext& wait) = 0;

    /// Returns whether the peer is known to be gone, for callers that wait for it outside the link, as in shared
    /// memory. A link that cannot tell returns false.
    virtual bool IsDisconnected(size_t /*peer*/) { return false; }

    /// Announces the timeout of later exchanges. The serial link needs this, because it must time a worker out even
    /// before another worker has had its turn to start waiting.
    virtual void ExpectTimeout(Seconds /*timeout*/) {}

    /// Disconnects this worker, so that its peers fail as soon as they need it.
    virtual void Leave() = 0;

    /// Called last, when the process ends without a failure. It waits until the peers have ended too, so that a peer
    /// that is stopped after its last exchange is named and does not hang the job in silence.
    virtual void WaitForPeersToLeave() {}

    /// Returns whether Exchange may be called from a thread other than the worker's.
    virtual bool AllowsBackground() const = 0;

private:
    size_t m_rank;
    size_t m_size;
};
} // namespace lockstep
