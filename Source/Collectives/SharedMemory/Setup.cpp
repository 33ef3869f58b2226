#include "Collectives/SharedMemory/Setup.h"

#include "Base/Worker.h"
#include "Collectives/SharedMemory/Segment.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace lockstep
{
std::shared_ptr<SharedMemoryCollectives> TrySharedMemory(LinkCollectives& group, const std::shared_ptr<Link>& link,
                                                         const WaitContext& wait)
{
    std::random_device entropy;
    std::array<uint32_t, 2> token{entropy(), entropy()};
    group.Broadcast(std::as_writable_bytes(std::span(token)), 0, wait);
    const std::string name = fmt::format("/lockstep-{:08x}{:08x}", token[0], token[1]);

    // The segment is unlinked on every way out of this function, including the exception when a peer dies.
    const std::unique_ptr<const std::string, void (*)(const std::string*)> unlinks(
        &name, [](const std::string* segment) { UnlinkSegment(*segment); });
    std::shared_ptr<std::byte> memory;
    int error = 0;
    std::vector<int> errors;
    // Rank 0 creates the segment in the first pass, and the other ranks open it in the second.
    for (const bool creating : {true, false})
    {
        if (creating == (group.Rank() == 0))
        {
            memory = MapSegment(name, SharedMemoryCollectives::BytesFor(group.Size()), creating);
            error = memory ? 0 : errno;
        }
        group.AllGatherInto(errors, error, wait);
    }

    const auto failure = std::ranges::find_if(errors, [](int code) { return code != 0; });
    if (failure == errors.end())
        return std::make_shared<SharedMemoryCollectives>(
            group.Rank(), group.Size(), memory, [link](size_t rank) { return link->IsDisconnected(rank); },
            group.Members());
    if (group.Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("gradients go as messages, which is slower, because /dev/shm cannot be used: {}",
                        std::strerror(*failure)));
    return nullptr;
}

bool TryHierarchicalReduce(LinkCollectives& network, const std::shared_ptr<Link>& link,
                           const HostTopology::Hosts& hosts, const WaitContext& wait)
{
    const std::vector<size_t>& own = *std::ranges::find_if(
        hosts, [&](const std::vector<size_t>& ranks) { return std::ranges::binary_search(ranks, network.Rank()); });
    LinkCollectives group(network, own);
    std::shared_ptr<SharedMemoryCollectives> localGroup =
        own.size() == 1 ? nullptr : TrySharedMemory(group, link, wait);
    std::vector<int> hasFailed;
    network.AllGatherInto(hasFailed, own.size() > 1 && !localGroup ? 1 : 0, wait);
    if (std::ranges::count(hasFailed, 1) != 0)
        return false;
    network.SetTopology({network.Rank(), hosts, std::move(localGroup)});
    return true;
}
} // namespace lockstep
