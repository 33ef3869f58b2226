// Computes the answer to the next request on a thread of its own.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace lockstep
{
/// `produce` never runs on two threads at once.
template <typename Request, typename Result>
class Prefetcher
{
public:
    explicit Prefetcher(std::function<Result(const Request&)> produce)
        : m_produce(std::move(produce)), m_thread([this](const std::stop_token& stop) { Serve(stop); })
    {
    }

    void Expect(const Request& request)
    {
        {
            const std::scoped_lock lock(m_mutex);
            m_expected = request;
        }
        m_wanted.notify_one();
    }

    /// When it returns, the thread is idle.
    void Cancel()
    {
        const std::scoped_lock lock(m_mutex);
        m_expected.reset();
    }

    /// Produces the result now, unless the thread already has.
    Result Get(const Request& request)
    {
        const std::scoped_lock lock(m_mutex);
        m_expected.reset();
        auto ready = std::exchange(m_ready, std::nullopt);
        return ready && ready->first == request ? std::move(ready->second) : m_produce(request);
    }

private:
    void Serve(const std::stop_token& stop)
    {
        std::unique_lock lock(m_mutex);
        while (m_wanted.wait(lock, stop, [this] { return m_expected.has_value(); }))
        {
            try
            {
                if (const std::optional<Request> request = std::exchange(m_expected, std::nullopt))
                    m_ready.emplace(*request, m_produce(*request));
            }
            catch (const std::exception&)
            {
                m_ready.reset(); // Get meets the same fault, on the thread that can report it.
            }
        }
    }

    std::function<Result(const Request&)> m_produce;
    std::mutex m_mutex;
    std::condition_variable_any m_wanted;
    std::optional<Request> m_expected;
    std::optional<std::pair<Request, Result>> m_ready;
    std::jthread m_thread; // Last, so that it stops before the rest is destroyed.
};
} // namespace lockstep
