#include "Collectives/Gloo/LoopBackoff.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <system_error>
#include <thread>

namespace lockstep
{
LoopBackoff::LoopBackoff(const std::shared_ptr<gloo::transport::Device>& device, std::span<const int> sockets)
    : m_device(std::static_pointer_cast<gloo::transport::tcp::Device>(device)),
      m_anySocket(epoll_create1(EPOLL_CLOEXEC))
{
    if (m_anySocket < 0)
        throw std::system_error(errno, std::generic_category(), "epoll_create1");
    epoll_event hasData{EPOLLIN, {}};
    for (const int socket : sockets)
        epoll_ctl(m_anySocket, EPOLL_CTL_ADD, socket, &hasData);
    m_device->registerDescriptor(m_anySocket, EPOLLIN, this);
}

LoopBackoff::~LoopBackoff()
{
    m_device->unregisterDescriptor(m_anySocket, this);
    close(m_anySocket);
}

void LoopBackoff::handleEvents(int /*events*/)
{
    if (isStartingMessages.load(std::memory_order_relaxed))
        std::this_thread::yield();
}
} // namespace lockstep
