// A timeout that is enforced by a separate thread, so it fires even while the thread that set it is blocked.
#pragma once

#include "Collectives/WaitContext.h"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace lockstep
{
class Watchdog
{
public:
    /// `onTimeout` is called at most once, on the watchdog's thread, with the WaitContext whose timeout expired.
    explicit Watchdog(std::function<void(const WaitContext&)> onTimeout)
        : m_onTimeout(std::move(onTimeout)), m_thread([this](const std::stop_token& stop) { Watch(stop); })
    {
    }

    /// Starts the timeout of `wait` from now, replacing any earlier one.
    void Arm(const WaitContext& wait)
    {
        const std::scoped_lock lock(m_mutex);
        m_wait = wait;
        m_since = AwakeClock::now();
    }

    void Disarm()
    {
        const std::scoped_lock lock(m_mutex);
        m_wait.reset();
    }

private:
    // The watchdog fires this much too late, so that a thread which is not blocked can report the timeout first, in
    // more detail.
    static constexpr Seconds Grace{2};

    void Watch(const std::stop_token& stop)
    {
        std::unique_lock lock(m_mutex);
        std::condition_variable_any never;
        while (!never.wait_for(lock, stop, AwakeClock::PollingPeriod, [&] { return stop.stop_requested(); }))
        {
            if (!m_wait || AwakeClock::now() - m_since < m_wait->timeout + Grace)
                continue;
            const WaitContext wait = *m_wait;
            lock.unlock();
            return m_onTimeout(wait);
        }
    }

    std::function<void(const WaitContext&)> m_onTimeout;
    std::mutex m_mutex;
    std::optional<WaitContext> m_wait;
    AwakeClock::time_point m_since;
    std::jthread m_thread;
};
} // namespace lockstep
