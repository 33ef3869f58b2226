#include "Collectives/HostTopology.h"

#include <algorithm>

namespace lockstep
{
namespace
{
HostTopology::Hosts OneRankEach(size_t size)
{
    HostTopology::Hosts hosts(size);
    for (size_t rank = 0; rank < size; ++rank)
        hosts[rank].push_back(rank);
    return hosts;
}
} // namespace

HostTopology::HostTopology(size_t rank, size_t size) : HostTopology(rank, OneRankEach(size), nullptr)
{
}

HostTopology::HostTopology(size_t rank, Hosts hosts, std::shared_ptr<SharedMemoryCollectives> localGroup)
    : m_hosts(std::move(hosts)), m_localGroup(std::move(localGroup))
{
    for (size_t host = 0; host < m_hosts.size(); ++host)
        for (size_t index = 0; index < m_hosts[host].size(); ++index)
        {
            m_locations.resize(std::max(m_locations.size(), m_hosts[host][index] + 1));
            m_locations[m_hosts[host][index]] = {host, index};
        }
    if (!m_localGroup)
        return;
    m_ownersByLeader.resize(m_localGroup->Size());
    m_blocks.resize(m_localGroup->Size());
    for (size_t owner = 0; owner < m_locations.size(); ++owner)
        m_ownersByLeader[m_locations[LeaderOf(owner, HostOf(rank))].index].push_back(owner);
}

size_t HostTopology::InBatches(std::span<const std::span<std::byte>> slices, const auto& exchange)
{
    if (!m_localGroup)
        return 0;
    const size_t before = m_localGroup->BytesSent();
    // The first local rank leads the most slices.
    for (size_t batch = 0; batch < m_ownersByLeader.front().size(); ++batch)
    {
        for (size_t i = 0; i < m_ownersByLeader.size(); ++i)
            m_blocks[i] =
                batch < m_ownersByLeader[i].size() ? slices[m_ownersByLeader[i][batch]] : std::span<std::byte>();
        exchange();
    }
    return m_localGroup->BytesSent() - before;
}

size_t HostTopology::ReduceScatterOnHost(std::span<const std::span<std::byte>> slices, ReduceType type,
                                         const WaitContext& wait)
{
    return InBatches(slices, [&] { m_localGroup->ReduceScatterBlocks(m_blocks, type, wait); });
}

size_t HostTopology::AllGatherOnHost(std::span<const std::span<std::byte>> slices, const WaitContext& wait)
{
    return InBatches(slices, [&] { m_localGroup->AllGatherBlocks(m_blocks, wait); });
}

void HostTopology::Leave()
{
    if (m_localGroup)
        m_localGroup->Leave();
}
} // namespace lockstep
