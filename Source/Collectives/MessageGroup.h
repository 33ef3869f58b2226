// The algorithms that make collectives out of a link's messages, without regard to hosts.
#pragma once

#include "Collectives/Collectives.h"
#include "Collectives/Link.h"
#include "Tensor/Storage.h"

namespace lockstep
{
/// Small data takes about log2 N messages a member, because the members pass on each other's data. Large blocks go
/// straight to the member that needs them, which sends as few bytes as a ring does. Terms are never added on the way,
/// so a sum is in the order of the members whichever route it takes. No call returns before all members have made it.
class MessageGroup
{
public:
    /// One block for each member. Their sizes may differ, but must be the same on all members.
    using Blocks = std::span<const std::span<std::byte>>;

    /// `members` are ranks of the link, and include this worker. The bytes that it sends are counted on `owner`.
    /// A library keeps resources for each group that it serves, so only the job's own groups set `usesLibrary`.
    MessageGroup(Link& link, std::vector<size_t> members, Collectives& owner, bool usesLibrary);

    void Barrier(const WaitContext& wait) { Broadcast({}, 0, wait); }

    /// `root` is an index into the members.
    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait);

    /// Copies each member's own block to all the others.
    void AllGather(Blocks blocks, const WaitContext& wait);

    /// See DeviceCollectives::AllToAll.
    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait);

    /// Gives each member the sum of its own block over all members.
    void ReduceScatter(Blocks blocks, ReduceType type, const WaitContext& wait);
    void AllReduce(std::span<std::byte> data, ReduceType type, const WaitContext& wait);

private:
    size_t Size() const { return m_members.size(); }

    /// Returns whether even small blocks go straight to their receivers.
    bool TakesOneRound() const;

    /// These return the index of the member that is `distance` places after or before this one, on a ring.
    size_t After(size_t distance) const { return (m_index + distance) % Size(); }
    size_t Before(size_t distance) const { return After(Size() - distance); }

    /// Exchanges data with every other member in one round. `transferWith(member)` returns a pair: the bytes to send to
    /// that member, and the buffer to receive into.
    void ExchangeWithAll(const auto& transferWith, const WaitContext& wait);

    /// Has the effect of ExchangeWithAll, but combines small blocks. No block of any member is longer than `width`.
    void Route(const auto& transferWith, size_t width, const WaitContext& wait);

    /// Sends to the member that is `distance` places after this one, and receives from the one that far before it.
    void Shift(size_t distance, std::span<const std::byte> outgoing, std::span<std::byte> incoming,
               const WaitContext& wait);

    void BroadcastInOneRound(std::span<std::byte> data, size_t root, const WaitContext& wait);
    void BroadcastByDissemination(std::span<std::byte> data, size_t root, const WaitContext& wait);

    Link& m_link;
    std::vector<size_t> m_members;
    size_t m_index;
    Collectives& m_owner;
    bool m_usesLibrary;
    std::vector<Transfer> m_transfers;
    std::vector<std::span<std::byte>> m_slices;
    std::vector<const std::byte*> m_terms;
    Workspace m_received; // The terms of a sum.
    Workspace m_relayed;  // The blocks that are being passed on.
};
} // namespace lockstep
