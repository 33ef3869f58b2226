// Messages between the workers of a job: all that a back end has to provide.
#pragma once

#include "Collectives/WaitContext.h"

namespace lockstep
{
/// The peer makes the mirror image of it. One of the two directions may be empty.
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

    /// Makes all the transfers at once, at most one for each peer. If a peer is late or has left, it throws and names
    /// that peer, and must not be called again.
    virtual void Exchange(std::span<const Transfer> transfers, const WaitContext& wait) = 0;

    /// For a long wait by other means. False if the link cannot tell.
    virtual bool IsDisconnected(size_t /*peer*/) { return false; }

    /// For a link that must keep a deadline before the wait has begun.
    virtual void ExpectTimeout(Seconds /*timeout*/) {}

    /// Makes the peers fail as soon as they need this worker.
    virtual void Leave() = 0;

    /// After Leave, for a back end that cannot end before all workers have left.
    virtual void WaitForPeersToLeave() {}

    /// Whether Exchange may run on another thread than the worker's.
    virtual bool AllowsBackground() const = 0;

private:
    size_t m_rank;
    size_t m_size;
};
} // namespace lockstep
