// Which ranks share a host, and what they do among themselves so that data crosses the network once for each host.
#pragma once

#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

namespace lockstep
{
/// Each rank owns a slice of a sum, and has a deputy on every host; on its own, that is itself. A deputy adds up its
/// host's terms of the slice, in rank order, and the owner adds up the deputies' sums, in the order of the hosts.
/// The result goes back the same way. Hosts may have any ranks, and different numbers of them.
class HostRoute
{
public:
    using Hosts = std::vector<std::vector<size_t>>;

    /// As if every rank had a host of its own.
    HostRoute(size_t rank, size_t size);

    /// `hosts` lists the ranks of each in rising order. `neighbours` are those of this one, or null for one rank.
    HostRoute(size_t rank, Hosts hosts, std::shared_ptr<SharedMemoryCollectives> neighbours);

    const Hosts& RanksByHost() const { return m_hosts; }
    size_t HostOf(size_t rank) const { return m_places[rank].host; }
    size_t DeputyOf(size_t owner, size_t host) const
    {
        return m_hosts[host][m_places[owner].index % m_hosts[host].size()];
    }
    bool IsDeputy(size_t rank, size_t owner) const { return DeputyOf(owner, HostOf(rank)) == rank; }

    /// Of the slices, which are by owner, each deputy's gets its host's sums. Returns the bytes that this rank sent.
    size_t SumOnHost(std::span<const std::span<std::byte>> slices, Summand summand, const WaitContext& wait);

    /// All the ranks of this host get the slices that their deputies have. Likewise.
    size_t SpreadOnHost(std::span<const std::span<std::byte>> slices, const WaitContext& wait);

    void Leave();

private:
    struct Seat
    {
        size_t host;
        size_t index;
    };

    /// Calls `exchange` with one slice, or an empty one, for each neighbour, until all have been through.
    size_t InTurns(std::span<const std::span<std::byte>> slices, const auto& exchange);

    Hosts m_hosts;
    std::vector<Seat> m_places; // By rank.
    std::shared_ptr<SharedMemoryCollectives> m_neighbours;
    std::vector<std::vector<size_t>> m_duties; // For each neighbour, the owners that it stands for.
    std::vector<std::span<std::byte>> m_blocks;
};
} // namespace lockstep
