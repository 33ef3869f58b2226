// Point-to-point messages between the workers of a job. This is the only thing that a back end (MPI, Gloo, gRPC or
// serial) must provide, because LinkCollectives builds every collective from it.
#pragma once

#include "Collectives/CallMonitor.h"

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

class Link : public NoticeChannel
{
public:
    Link(size_t rank, size_t size) : m_rank(rank), m_size(size), m_monitor(*this, rank, size) {}

    size_t Rank() const { return m_rank; }
    size_t Size() const { return m_size; }

    /// All groups on this link share one monitor.
    CallMonitor& Monitor() { return m_monitor; }

    /// Runs all the transfers concurrently, and returns when they are complete. There may be at most one for each peer.
    /// A transfer matches only one that the peer makes in the same Call. If a peer times out or has left, this throws,
    /// and must not be called again.
    void Exchange(std::span<const Transfer> transfers, const WaitContext& wait)
    {
        for (const Transfer& transfer : transfers)
            m_messagesSent += transfer.outgoing.empty() ? 0 : 1;
        ExchangeTagged(transfers, m_monitor.Tag(), wait);
    }

    void SendNotice(size_t peer, const Notice& notice) final
    {
        ++m_messagesSent;
        DeliverNotice(peer, notice);
    }

    /// Copies each member's block to the others with the all-gather of the back end's library. The blocks must adjoin.
    /// That has no tag and cannot be cancelled, so all members must be known to have entered the current call. Returns
    /// false on all of them, and does nothing, if there is no such all-gather that is as fast as messages are.
    virtual bool TryLibraryAllGather(const std::vector<size_t>& /*members*/,
                                     std::span<const std::span<std::byte>> /*blocks*/, const WaitContext& /*wait*/)
    {
        return false;
    }

    /// Returns how many messages this worker has sent with Exchange and SendNotice. No call may be under way.
    size_t MessagesSent() const { return m_messagesSent; }

    /// Called after the last exchange of a collective call. A serial worker gives up its turn here.
    virtual void EndCall() {}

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

    /// Returns whether a round of messages costs far more than their number does, and data for several peers is sent
    /// only once. The collectives then take as few rounds as they can.
    virtual bool IsWideArea() const { return false; }

protected:
    /// These implement Exchange and SendNotice. Messages with different tags must not match.
    virtual void ExchangeTagged(std::span<const Transfer> transfers, uint64_t tag, const WaitContext& wait) = 0;
    virtual void DeliverNotice(size_t peer, const Notice& notice) = 0;

private:
    size_t m_rank;
    size_t m_size;
    CallMonitor m_monitor;
    size_t m_messagesSent = 0;
};
} // namespace lockstep
