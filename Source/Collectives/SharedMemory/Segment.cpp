#include "Collectives/SharedMemory/Segment.h"

#include "Base/Arithmetic.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <cerrno>

namespace lockstep
{
namespace
{
uint64_t OwnIpcNamespace()
{
    struct stat file = {};
    stat("/proc/self/ns/ipc", &file);
    return file.st_ino;
}

// Reserves addresses for a segment, at a multiple of the huge page size. The kernel would not align them by itself.
std::shared_ptr<std::byte> ReserveAddresses(size_t bytes)
{
    const size_t reserved = RoundUp(bytes, HugePageBytes) + HugePageBytes;
    void* const room = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return nullptr;
    const std::shared_ptr<std::byte> owner(static_cast<std::byte*>(room),
                                           [reserved](std::byte* mapped) { munmap(mapped, reserved); });
    return {owner, owner.get() + (HugePageBytes - reinterpret_cast<uintptr_t>(room) % HugePageBytes)};
}
} // namespace

std::shared_ptr<std::byte> CreateSegment(size_t bytes, SegmentHandle& handle)
{
    handle = {OwnIpcNamespace()};
    std::shared_ptr<std::byte> memory = ReserveAddresses(bytes);
    const int id = memory ? shmget(IPC_PRIVATE, bytes, S_IRUSR | S_IWUSR) : -1;
    if (id < 0)
        return nullptr;
    const bool isAttached = shmat(id, memory.get(), SHM_REMAP) == memory.get();
    shmctl(id, IPC_RMID, nullptr); // Linux still lets other processes attach a segment that is marked for removal.
    if (!isAttached)
        return nullptr;
    handle.id = id;
    return memory;
}

std::shared_ptr<std::byte> AttachSegment(const SegmentHandle& handle, size_t bytes)
{
    if (handle.id < 0 || handle.ipcNamespace != OwnIpcNamespace())
    {
        errno = EACCES;
        return nullptr;
    }
    std::shared_ptr<std::byte> memory = ReserveAddresses(bytes);
    return memory && shmat(static_cast<int>(handle.id), memory.get(), SHM_REMAP) == memory.get() ? memory : nullptr;
}
} // namespace lockstep
