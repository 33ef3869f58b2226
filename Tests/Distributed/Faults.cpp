#include "Faults.h"

#include <dlfcn.h>
#include <linux/fcntl.h>
#include <sys/types.h>

#include <cerrno>
#include <cstdarg>

// NOLINTBEGIN: the C library's names. Its own headers are left out, since their declarations vary.
extern "C" int raise(int) noexcept;

namespace
{
thread_local char fault = 0;
thread_local size_t remaining = 0;
thread_local bool hasStruck = false;

template <typename Result, typename... Arguments>
Result Real(const char* name, Arguments... arguments)
{
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

bool IsDue()
{
    return fault != 0 && remaining == 0 && !(fault == 'o' && hasStruck);
}

bool Fails()
{
    if (!IsDue())
    {
        remaining -= remaining != 0 ? 1 : 0;
        return false;
    }
    constexpr int sigkill = 9;
    if (fault == 'k')
        raise(sigkill);
    hasStruck = true;
    errno = ENOSPC;
    return true;
}

int Open(const char* name, const char* path, int flags, va_list more)
{
    const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(more, mode_t) : 0;
    return (flags & O_ACCMODE) != O_RDONLY && Fails() ? -1 : Real<int>(name, path, flags, mode);
}
} // namespace

#define OPEN(name)                                                                                                     \
    int name(const char* path, int flags, ...)                                                                         \
    {                                                                                                                  \
        va_list more;                                                                                                  \
        va_start(more, flags);                                                                                         \
        const int file = Open(#name, path, flags, more);                                                               \
        va_end(more);                                                                                                  \
        return file;                                                                                                   \
    }

extern "C"
{
    OPEN(open)
    OPEN(open64)

    FILE* fopen64(const char* path, const char* mode)
    {
        return mode[0] != 'r' && Fails() ? nullptr : Real<FILE*>("fopen64", path, mode);
    }

    ssize_t write(int file, const void* bytes, size_t count)
    {
        if (file > 2 && IsDue())
            Real<ssize_t>("write", file, bytes, count / 2);
        return file > 2 && Fails() ? -1 : Real<ssize_t>("write", file, bytes, count);
    }

    ssize_t writev(int file, const void* pieces, int count)
    {
        return file > 2 && Fails() ? -1 : Real<ssize_t>("writev", file, pieces, count);
    }

    int fsync(int file)
    {
        return Fails() ? -1 : Real<int>("fsync", file);
    }
    int mkdir(const char* path, mode_t mode)
    {
        return Fails() ? -1 : Real<int>("mkdir", path, mode);
    }
    int rename(const char* from, const char* to) noexcept
    {
        return Fails() ? -1 : Real<int>("rename", from, to);
    }

    // Deleting a file works even on a full disk, so only the "kill" fault affects these two.
    int unlink(const char* path)
    {
        return fault == 'k' && Fails() ? -1 : Real<int>("unlink", path);
    }
    int remove(const char* path) noexcept
    {
        return fault == 'k' && Fails() ? -1 : Real<int>("remove", path);
    }
}
// NOLINTEND

void StartFault(const std::string& kind, size_t healthy)
{
    fault = kind.at(0);
    remaining = healthy;
}

bool EndFault()
{
    fault = 0;
    return hasStruck;
}
