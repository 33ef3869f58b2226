#include "Collectives/SharedMemory/Region.h"

#include "Base/Arithmetic.h"
#include "Base/Worker.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include <fmt/core.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace lockstep
{
namespace
{
constexpr size_t HugePageBytes = size_t{2} << 20;

// Identifies a System V segment. A segment's id is valid only within one IPC namespace, which `space` names.
struct RegionHandle
{
    ino_t space;
    int64_t segment;
};

size_t PastHugePage(const std::byte* address)
{
    return reinterpret_cast<uintptr_t>(address) % HugePageBytes;
}

// Attaches the segment at a multiple of the huge page size. The kernel would not align it that way by itself.
std::shared_ptr<std::byte> AttachRegion(int segment, size_t bytes)
{
    const size_t reserved = bytes + HugePageBytes;
    void* const room = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return nullptr;
    const std::shared_ptr<std::byte> owner(static_cast<std::byte*>(room),
                                           [reserved](std::byte* mapped) { munmap(mapped, reserved); });
    std::byte* const start = owner.get() + (HugePageBytes - PastHugePage(owner.get()));
    return shmat(segment, start, SHM_REMAP) == start ? std::shared_ptr<std::byte>(owner, start) : nullptr;
}
} // namespace

std::shared_ptr<std::byte> ShareRegion(Collectives& ranks, size_t bytes, const WaitContext& wait)
{
    if (!dynamic_cast<SharedMemoryCollectives*>(&ranks))
        return nullptr;
    bytes = RoundUp(std::max<size_t>(bytes, 1), HugePageBytes);
    struct stat space = {};
    stat("/proc/self/ns/ipc", &space);

    std::shared_ptr<std::byte> memory;
    RegionHandle handle{space.st_ino, -1};
    int error = 0;
    if (ranks.Rank() == 0)
    {
        const int segment = shmget(IPC_PRIVATE, bytes, S_IRUSR | S_IWUSR);
        memory = segment < 0 ? nullptr : AttachRegion(segment, bytes);
        error = memory ? 0 : errno;
        handle.segment = memory ? segment : -1;
        // Marking the segment for removal now means that a killed job leaks nothing. Linux still lets the other ranks
        // attach.
        shmctl(segment, IPC_RMID, nullptr);
    }
    ranks.Broadcast(std::as_writable_bytes(std::span(&handle, 1)), 0, wait);
    if (ranks.Rank() != 0)
    {
        errno = EACCES;
        if (handle.segment >= 0 && handle.space == space.st_ino)
            memory = AttachRegion(static_cast<int>(handle.segment), bytes);
        error = memory ? 0 : errno;
    }

    std::vector<int> errors;
    ranks.AllGatherInto(errors, error, wait);
    const auto failure = std::ranges::find_if(errors, [](int code) { return code != 0; });
    if (failure == errors.end())
        return memory;
    if (ranks.Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("the ranks do not share their update, which is slower, because rank {} cannot get {} MiB of "
                        "System V shared memory: {}",
                        failure - errors.begin(), bytes >> 20, std::strerror(*failure)));
    return nullptr;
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
