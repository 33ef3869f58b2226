#include "Collectives/SharedMemory/Region.h"

#include "Base/Arithmetic.h"
#include "Base/Worker.h"
#include "Collectives/SharedMemory/Segment.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include <fmt/core.h>
#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace lockstep
{
namespace
{
size_t PastHugePage(const std::byte* address)
{
    return reinterpret_cast<uintptr_t>(address) % HugePageBytes;
}
} // namespace

std::shared_ptr<std::byte> ShareSegment(Collectives& ranks, size_t bytes, std::string_view consequence,
                                        const WaitContext& wait)
{
    SegmentHandle handle;
    std::shared_ptr<std::byte> memory = ranks.Rank() == 0 ? CreateSegment(bytes, handle) : nullptr;
    int error = memory ? 0 : errno;
    ranks.Broadcast(std::as_writable_bytes(std::span(&handle, 1)), 0, wait);
    if (ranks.Rank() != 0)
    {
        memory = AttachSegment(handle, bytes);
        error = memory ? 0 : errno;
    }

    std::vector<int> errors;
    ranks.AllGatherInto(errors, error, wait);
    const auto failure = std::ranges::find_if(errors, [](int code) { return code != 0; });
    if (failure == errors.end())
        return memory;
    if (ranks.Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("{}, which is slower, because rank {} cannot get {} MiB of System V shared memory: {}",
                        consequence, failure - errors.begin(), CeilDivide(bytes, size_t{1} << 20),
                        std::strerror(*failure)));
    return nullptr;
}

std::shared_ptr<std::byte> ShareRegion(Collectives& ranks, size_t bytes, const WaitContext& wait)
{
    if (!dynamic_cast<SharedMemoryCollectives*>(&ranks))
        return nullptr;
    return ShareSegment(ranks, RoundUp(std::max<size_t>(bytes, 1), HugePageBytes),
                        "the ranks do not share their update", wait);
}

// Most systems give shared memory huge pages only on MADV_COLLAPSE. That skips a huge page of which nothing has been
// touched, so one byte of each is populated first.
void PreferHugePages(std::span<std::byte> part)
{
    if (part.size() < HugePageBytes / 4)
        return;
    std::byte* const start = part.data() - PastHugePage(part.data());
    const size_t bytes = RoundUp(PastHugePage(part.data()) + part.size(), HugePageBytes);
    for (size_t offset = 0; offset < bytes; offset += HugePageBytes)
        madvise(start + offset, 1, MADV_POPULATE_WRITE);
    madvise(start, bytes, MADV_COLLAPSE);
}
} // namespace lockstep
