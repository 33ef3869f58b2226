// A module that overrides bind(), so that a socket meant for all interfaces listens only on loopback. The launcher
// preloads it into mpiexec, but not into the workers, for a job on one host. Open MPI listens for its daemons on
// every interface. With oob_tcp_if_include=lo, version 4 still does, and version 5 does not start.
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

// NOLINTNEXTLINE(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): libc's name
extern "C" int bind(int socket, const sockaddr* address, socklen_t size) noexcept
{
    sockaddr_in version4{};
    sockaddr_in6 version6{};
    if (size >= sizeof version4 && address->sa_family == AF_INET)
    {
        std::memcpy(&version4, address, sizeof version4);
        if (version4.sin_addr.s_addr == htonl(INADDR_ANY))
            version4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return static_cast<int>(syscall(SYS_bind, socket, &version4, sizeof version4));
    }
    if (size >= sizeof version6 && address->sa_family == AF_INET6)
    {
        std::memcpy(&version6, address, sizeof version6);
        if (IN6_IS_ADDR_UNSPECIFIED(&version6.sin6_addr))
            version6.sin6_addr = in6addr_loopback;
        return static_cast<int>(syscall(SYS_bind, socket, &version6, sizeof version6));
    }
    return static_cast<int>(syscall(SYS_bind, socket, address, size));
}
