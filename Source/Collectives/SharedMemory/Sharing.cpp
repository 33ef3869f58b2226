#include "Collectives/SharedMemory/Sharing.h"

#include "Base/Worker.h"
#include "Collectives/SharedMemory/Segment.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace lockstep
{
std::shared_ptr<Collectives> TrySharedMemory(Collectives& network, const std::shared_ptr<Link>& link,
                                             const Patience& patience)
{
    std::random_device entropy;
    std::array<uint32_t, 2> token{entropy(), entropy()};
    network.Broadcast(std::as_writable_bytes(std::span(token)), 0, patience);
    const std::string name = fmt::format("/lockstep-{:08x}{:08x}", token[0], token[1]);

    std::shared_ptr<std::byte> memory;
    int error = 0;
    std::vector<int> errors;
    for (const bool creating : {true, false})
    {
        if (creating == (network.Rank() == 0))
        {
            memory = MapSegment(name, SharedMemoryCollectives::BytesFor(network.Size()), creating);
            error = memory ? 0 : errno;
        }
        network.AllGatherInto(errors, error, patience);
    }
    UnlinkSegment(name);

    const auto failure = std::ranges::find_if(errors, [](int code) { return code != 0; });
    if (failure == errors.end())
        return std::make_shared<SharedMemoryCollectives>(network.Rank(), network.Size(), memory,
                                                         [link](size_t rank) { return link->HasGone(rank); });
    if (network.Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("gradients go as messages, which is slower, because /dev/shm cannot be used: {}",
                        std::strerror(*failure)));
    return nullptr;
}
} // namespace lockstep
