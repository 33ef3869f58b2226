// Collectives built from the point-to-point messages of a Link, among all of its ranks or a subgroup.
#pragma once

#include "Collectives/Call.h"
#include "Collectives/Collectives.h"
#include "Collectives/HostTopology.h"
#include "Collectives/Link.h"
#include "Tensor/Storage.h"

#include <functional>

namespace lockstep
{
class WorkQueue;

/// Every collective begins with each rank sending its Call to all the others, together with the data if that is small.
/// Larger data then goes directly to the ranks that need it. Unlike the collectives of MPI and Gloo, these can name a
/// rank that is late or made a different call, and they sum in a fixed order.
class LinkCollectives final : public Collectives
{
public:
    explicit LinkCollectives(const std::shared_ptr<Link>& link);

    /// Creates a subgroup, without any communication. `members` are ranks of the link in ascending order, and must
    /// include this worker.
    LinkCollectives(const LinkCollectives& parent, std::vector<size_t> members);

    /// A large reduction runs on a background thread if the link allows that.
    void StartReduction(const Reduction& reduction) override;
    void FinishReductions(const WaitContext& wait) override;
    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait) override;
    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait) override;
    void Barrier(const WaitContext& wait) override;
    void Leave() override;
    void ExpectTimeout(Seconds timeout) override { m_link->ExpectTimeout(timeout); }

    /// Returns the link's rank for each rank of this group.
    const std::vector<size_t>& Members() const { return m_members; }

    /// Makes later reductions and all-gathers hierarchical. All ranks must call this at the same point, with no
    /// reduction pending.
    void SetTopology(HostTopology topology) { m_topology = std::move(topology); }

    /// Returns whether an exchange has failed in any group that shares this link.
    bool HasLinkFailed() const;

private:
    /// The first message of every collective.
    struct Envelope
    {
        Call call;
        alignas(double) std::array<std::byte, 160> data{};
    };

    void Run(std::function<void()> exchange);

    /// Exchanges envelopes with all ranks, and throws if their calls differ. Returns whether `own` fitted in the
    /// envelope, in which case m_envelopes holds every rank's data.
    bool ExchangeEnvelopes(Call call, std::span<const std::byte> own, const WaitContext& wait);

    /// Exchanges data with every other rank of this group. `transferWith(rank)` returns a pair: the bytes to send to
    /// that rank, and the buffer to receive into.
    void ExchangeWithAll(const auto& transferWith, const WaitContext& wait);

    void Sum(const Reduction& reduction);
    void SumEnvelopes(const Reduction& reduction);

    /// These are the two halves of an all-reduce of m_slices. The first gives each rank the sums of the slice that it
    /// owns, and the second gives every rank all the slices.
    void ReduceScatterSlices(ReduceType type, const WaitContext& wait);
    void AllGatherSlices(const WaitContext& wait);

    /// These return whether `rank` is a leader for this rank's slice, and whether this rank is a leader for the slice
    /// of `rank`. HostTopology explains leaders.
    bool IsMyLeader(size_t rank) const { return m_topology.IsLeader(rank, Rank()); }
    bool IsLeaderFor(size_t rank) const { return m_topology.IsLeader(Rank(), rank); }

    std::shared_ptr<Link> m_link;
    std::shared_ptr<WorkQueue> m_queue;
    std::vector<size_t> m_members;
    size_t m_group = 0;
    std::vector<Envelope> m_envelopes;
    std::vector<Transfer> m_transfers;
    HostTopology m_topology{Rank(), Size()};
    std::vector<std::span<std::byte>> m_slices = std::vector<std::span<std::byte>>(Size());
    std::vector<const std::byte*> m_terms;
    Workspace m_received;
};
} // namespace lockstep
