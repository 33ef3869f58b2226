#include "Collectives/SharedMemory/Segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace lockstep
{
std::shared_ptr<std::byte> MapSegment(const std::string& name, size_t bytes, bool create)
{
    const int file = shm_open(name.c_str(), create ? O_RDWR | O_CREAT | O_EXCL : O_RDWR, S_IRUSR | S_IWUSR);
    if (file < 0)
        return nullptr;
    // Reserving the pages now turns a full /dev/shm into an error instead of a later SIGBUS.
    const int error = create ? posix_fallocate(file, 0, static_cast<off_t>(bytes)) : 0;
    void* memory = error == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    const int cause = error != 0 ? error : errno;
    close(file);
    errno = cause;
    if (memory == MAP_FAILED)
        return nullptr;
    return {static_cast<std::byte*>(memory), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

void UnlinkSegment(const std::string& name)
{
    shm_unlink(name.c_str());
}
} // namespace lockstep
