// Simulated streams, which delay their work for as long as possible, and then run it in an order that exposes a missing
// wait.
#pragma once

#include "Tensor/GpuDriver.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace simulated
{
using lockstep::Stream;

/// The point at which a stream has completed this many pieces of work.
struct Mark
{
    size_t stream = 0;
    size_t completed = 0;
};

class Streams
{
public:
    /// When several streams are able to run, the one that comes first in `priority` always does.
    explicit Streams(std::array<size_t, lockstep::StreamCount> priority)
        : m_priority(priority), m_thread([this] { Serve(); })
    {
    }

    void Enqueue(Stream stream, std::function<void()> work, Mark after = {})
    {
        const std::scoped_lock lock(m_mutex);
        m_queues.at(static_cast<size_t>(stream)).push_back({std::move(work), after});
        ++m_enqueued.at(static_cast<size_t>(stream));
        m_lastCall = std::chrono::steady_clock::now();
    }

    Mark End(Stream stream) const { return {static_cast<size_t>(stream), m_enqueued.at(static_cast<size_t>(stream))}; }

    /// Returns whether `mark` has been reached. Queued work normally runs only when it is polled for.
    bool Poll(Mark mark)
    {
        std::unique_lock lock(m_mutex);
        m_wanted = mark;
        m_changed.notify_all();
        return m_changed.wait_for(lock, std::chrono::milliseconds(1), [&] { return IsReached(mark); });
    }

    /// Makes work also run while the host is idle. Other ranks may be waiting for this GPU even when its own host is
    /// not.
    void RunWhenIdle()
    {
        const std::scoped_lock lock(m_mutex);
        m_runsWhenIdle = true;
    }

private:
    struct Work
    {
        std::function<void()> run;
        Mark after;
    };

    static constexpr std::chrono::milliseconds Idle{20};

    bool IsReached(Mark mark) const { return m_completed.at(mark.stream) >= mark.completed; }

    [[noreturn]] void Serve()
    {
        std::unique_lock lock(m_mutex);
        for (;;)
        {
            const auto* stream = std::ranges::find_if(m_priority, [&](size_t i) {
                return !m_queues.at(i).empty() && IsReached(m_queues.at(i).front().after);
            });
            const bool isIdle = m_runsWhenIdle && std::chrono::steady_clock::now() - m_lastCall > Idle;
            if (stream == m_priority.end() || (IsReached(m_wanted) && !isIdle))
            {
                m_changed.notify_all();
                m_changed.wait_for(lock, Idle);
                continue;
            }
            const Work work = std::move(m_queues.at(*stream).front());
            m_queues.at(*stream).pop_front();
            lock.unlock();
            work.run();
            lock.lock();
            ++m_completed.at(*stream);
        }
    }

    std::array<size_t, lockstep::StreamCount> m_priority;
    std::mutex m_mutex;
    std::condition_variable m_changed;
    std::array<std::deque<Work>, lockstep::StreamCount> m_queues;
    std::array<size_t, lockstep::StreamCount> m_enqueued{};
    std::array<size_t, lockstep::StreamCount> m_completed{};
    Mark m_wanted;
    bool m_runsWhenIdle = false;
    std::chrono::steady_clock::time_point m_lastCall;
    std::thread m_thread; // Like a real GPU, it is never shut down.
};
} // namespace simulated
