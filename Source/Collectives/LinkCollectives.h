// Collectives among some or all of the workers of a link.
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

/// A call begins with every rank sending its Call to every other, along with the data if that is small. Then the data
/// goes straight to where it is needed. Unlike the collectives of MPI and Gloo, this shows who is late or out of step,
/// and sums in a fixed order.
class LinkCollectives final : public Collectives
{
public:
    explicit LinkCollectives(const std::shared_ptr<Link>& link);

    /// `members` are ranks of the link, in rising order, with this worker's among them. Nothing is exchanged.
    LinkCollectives(const LinkCollectives& parent, std::vector<size_t> members);

    /// A large sum travels in the background, where the link allows that.
    void StartReduction(const Reduction& reduction) override;
    void FinishReductions(const WaitContext& wait) override;
    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait) override;
    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait) override;
    void Barrier(const WaitContext& wait) override;
    void Leave() override;
    void ExpectTimeout(Seconds timeout) override { m_link->ExpectTimeout(timeout); }

    const std::vector<size_t>& Members() const { return m_members; }

    /// All ranks call it together, with no sum under way.
    void SetTopology(HostTopology topology) { m_topology = std::move(topology); }

    /// In this group or in any other.
    bool HasLinkFailed() const;

private:
    struct Envelope
    {
        Call call;
        alignas(double) std::array<std::byte, 160> data{};
    };

    void Run(std::function<void()> exchange);

    /// Compares the calls. Returns whether `own` was small enough to travel with them.
    bool ExchangeEnvelopes(Call call, std::span<const std::byte> own, const WaitContext& wait);

    /// `transferWith` takes a rank of this group, and returns what goes to it and what comes from it.
    void ExchangeWithAll(const auto& transferWith, const WaitContext& wait);

    void Sum(const Reduction& reduction);
    void SumEnvelopes(const Reduction& reduction);

    /// Gives each rank the sums of its own one of m_slices, and then every rank all of them.
    void ReduceScatterSlices(ReduceType type, const WaitContext& wait);
    void AllGatherSlices(const WaitContext& wait);

    /// Whether another rank is this one's deputy, and the other way round.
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
