// Which ranks share a host, and what they do among themselves so that data crosses the network once for each host.
#pragma once

#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

namespace lockstep
{
/// Each rank owns a slice of a sum, and has a deputy on every host; on its own, that is itself. A deputy adds up its
/// host's terms of the slice, in rank order, and the owner adds up the deputies' sums, in the order of the hosts.
/// The result goes back the same way. Hosts may have any ranks, and different numbers of them.
class HostTopology
{
public:
    using Hosts = std::vector<std::vector<size_t>>;

    /// As if every rank had a host of its own.
    HostTopology(size_t rank, size_t size);

    /// `hosts` lists the ranks of each in rising order. `localGroup` are those of this one, or null for one rank.
    HostTopology(size_t rank, Hosts hosts, std::shared_ptr<SharedMemoryCollectives> localGroup);

    const Hosts& RanksByHost() const { return m_hosts; }
    size_t HostOf(size_t rank) const { return m_locations[rank].host; }
    size_t LeaderOf(size_t owner, size_t host) const
    {
        return m_hosts[host][m_locations[owner].index % m_hosts[host].size()];
    }
    bool IsLeader(size_t rank, size_t owner) const { return LeaderOf(owner, HostOf(rank)) == rank; }

    /// Of the slices, which are by owner, each deputy's gets its host's sums. Returns the bytes that this rank sent.
    size_t ReduceScatterOnHost(std::span<const std::span<std::byte>> slices, ReduceType type, const WaitContext& wait);

    /// All the ranks of this host get the slices that their deputies have. Likewise.
    size_t AllGatherOnHost(std::span<const std::span<std::byte>> slices, const WaitContext& wait);

    void Leave();

private:
    struct Location
    {
        size_t host;
        size_t index;
    };

    /// Calls `exchange` with one slice, or an empty one, for each neighbour, until all have been through.
    size_t InBatches(std::span<const std::span<std::byte>> slices, const auto& exchange);

    Hosts m_hosts;
    std::vector<Location> m_locations; // By rank.
    std::shared_ptr<SharedMemoryCollectives> m_localGroup;
    std::vector<std::vector<size_t>> m_ownersByLeader; // For each neighbour, the owners that it stands for.
    std::vector<std::span<std::byte>> m_blocks;
};
} // namespace lockstep
