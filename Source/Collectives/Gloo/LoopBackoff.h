// Keeps Gloo's event loop from spinning on a core that a sender needs.
#pragma once

#include <gloo/transport/tcp/device.h>

#include <atomic>
#include <memory>
#include <span>

namespace lockstep
{
/// A thread that starts a message holds a lock of the connection, and the event loop retries that lock without a pause.
/// If the loop has preempted the thread, it spins for its whole time slice. So this handler is called in each round of
/// the loop in which a connection has data, and yields the core while a message is being started.
class LoopBackoff final : public gloo::transport::tcp::Handler
{
public:
    /// `sockets` are the connections of `device`, which must be a TCP device.
    LoopBackoff(const std::shared_ptr<gloo::transport::Device>& device, std::span<const int> sockets);
    LoopBackoff(const LoopBackoff&) = delete;
    LoopBackoff& operator=(const LoopBackoff&) = delete;
    ~LoopBackoff() override;

    void handleEvents(int events) override;

    std::atomic<bool> isStartingMessages = false;

private:
    std::shared_ptr<gloo::transport::tcp::Device> m_device;
    int m_anySocket; // An epoll descriptor, which is readable whenever any of the sockets is.
};
} // namespace lockstep
