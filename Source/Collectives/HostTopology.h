// Which ranks share a host, and the steps of a hierarchical all-reduce that stay within a host. With these steps, data
// crosses the network once for each host instead of once for each rank.
#pragma once

#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

namespace lockstep
{
/// Each rank owns one slice of a reduction. For each slice, one rank on every host is the leader; on the owner's host,
/// the leader is the owner. A leader adds up its host's terms of the slice in rank order, and the owner then adds up
/// the leaders' sums in host order. The result travels back along the same path. Ranks may be spread over the hosts in
/// any way.
class HostTopology
{
public:
    using Hosts = std::vector<std::vector<size_t>>;

    /// Creates a flat topology, as if every rank were on a separate host.
    HostTopology(size_t rank, size_t size);

    /// `hosts` lists the ranks of each host in ascending order. `localGroup` connects the ranks of this host, and is
    /// null if this rank is alone there.
    HostTopology(size_t rank, Hosts hosts, std::shared_ptr<SharedMemoryCollectives> localGroup);

    const Hosts& RanksByHost() const { return m_hosts; }
    size_t HostOf(size_t rank) const { return m_locations[rank].host; }

    /// Returns the rank on `host` that is the leader for the slice of rank `owner`.
    size_t LeaderOf(size_t owner, size_t host) const
    {
        return m_hosts[host][m_locations[owner].index % m_hosts[host].size()];
    }
    bool IsLeader(size_t rank, size_t owner) const { return LeaderOf(owner, HostOf(rank)) == rank; }

    /// Sums each slice over the ranks of this host, and leaves the sum on that slice's leader. `slices` is indexed by
    /// the owning rank. Returns the number of bytes that this rank sent.
    size_t ReduceScatterOnHost(std::span<const std::span<std::byte>> slices, ReduceType type, const WaitContext& wait);

    /// Copies each slice from its leader to the other ranks of this host. Returns the number of bytes that this rank
    /// sent.
    size_t AllGatherOnHost(std::span<const std::span<std::byte>> slices, const WaitContext& wait);

    void Leave();

private:
    struct Location
    {
        size_t host;
        size_t index;
    };

    /// A local rank may lead several slices. This calls `exchange` repeatedly, each time with m_blocks holding the next
    /// slice of each local rank, or an empty block if that rank has no slice left.
    size_t InBatches(std::span<const std::span<std::byte>> slices, const auto& exchange);

    Hosts m_hosts;
    std::vector<Location> m_locations; // Indexed by rank.
    std::shared_ptr<SharedMemoryCollectives> m_localGroup;
    std::vector<std::vector<size_t>> m_ownersByLeader; // For each local rank, the owners of the slices that it leads.
    std::vector<std::span<std::byte>> m_blocks;
};
} // namespace lockstep
