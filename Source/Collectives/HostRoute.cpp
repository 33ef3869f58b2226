#include "Collectives/HostRoute.h"

#include <algorithm>

namespace lockstep
{
namespace
{
HostRoute::Hosts OneRankEach(size_t size)
{
    HostRoute::Hosts hosts(size);
    for (size_t rank = 0; rank < size; ++rank)
        hosts[rank].push_back(rank);
    return hosts;
}
} // namespace

HostRoute::HostRoute(size_t rank, size_t size) : HostRoute(rank, OneRankEach(size), nullptr)
{
}

HostRoute::HostRoute(size_t rank, Hosts hosts, std::shared_ptr<SharedMemoryCollectives> neighbours)
    : m_hosts(std::move(hosts)), m_neighbours(std::move(neighbours))
{
    for (size_t host = 0; host < m_hosts.size(); ++host)
        for (size_t index = 0; index < m_hosts[host].size(); ++index)
        {
            m_places.resize(std::max(m_places.size(), m_hosts[host][index] + 1));
            m_places[m_hosts[host][index]] = {host, index};
        }
    if (!m_neighbours)
        return;
    m_duties.resize(m_neighbours->Size());
    m_blocks.resize(m_neighbours->Size());
    for (size_t owner = 0; owner < m_places.size(); ++owner)
        m_duties[m_places[DeputyOf(owner, HostOf(rank))].index].push_back(owner);
}

size_t HostRoute::InTurns(std::span<const std::span<std::byte>> slices, const auto& exchange)
{
    if (!m_neighbours)
        return 0;
    const size_t before = m_neighbours->BytesSent();
    for (size_t turn = 0; turn < m_duties.front().size(); ++turn) // The first has the most.
    {
        for (size_t i = 0; i < m_duties.size(); ++i)
            m_blocks[i] = turn < m_duties[i].size() ? slices[m_duties[i][turn]] : std::span<std::byte>();
        exchange();
    }
    return m_neighbours->BytesSent() - before;
}

size_t HostRoute::SumOnHost(std::span<const std::span<std::byte>> slices, Summand summand, const WaitContext& wait)
{
    return InTurns(slices, [&] { m_neighbours->SumBlocks(m_blocks, summand, wait); });
}

size_t HostRoute::SpreadOnHost(std::span<const std::span<std::byte>> slices, const WaitContext& wait)
{
    return InTurns(slices, [&] { m_neighbours->SpreadBlocks(m_blocks, wait); });
}

void HostRoute::Leave()
{
    if (m_neighbours)
        m_neighbours->Leave();
}
} // namespace lockstep
