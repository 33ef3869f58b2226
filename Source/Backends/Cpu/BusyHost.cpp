#include "Backends/Cpu/BusyHost.h"

#include "Base/Environment.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

namespace lockstep::cpu
{
namespace
{
// Measures how long this process's threads have been ready to run but without a core.
class RunQueueDelay
{
public:
    /// Returns the delay of all threads together since the previous call. It is 0 if the kernel does not count it.
    std::chrono::nanoseconds SinceLastCall()
    {
        std::swap(m_latest, m_previous);
        m_latest.clear();
        if (!m_threads)
            return {};
        int64_t total = 0;
        rewinddir(m_threads);
        while (const dirent* entry = readdir(m_threads))
        {
            const int64_t id = std::strtoll(entry->d_name, nullptr, 10);
            const int64_t delay = id > 0 ? DelayOf(id) : -1;
            if (delay < 0)
                continue;
            m_latest.push_back({id, delay});
            if (const auto before = std::ranges::find(m_previous, id, &Reading::thread); before != m_previous.end())
                total += delay - before->delay;
        }
        return std::chrono::nanoseconds(total);
    }

    size_t ThreadCount() const { return m_latest.size(); }

private:
    struct Reading
    {
        int64_t thread;
        int64_t delay;
    };

    // Returns the second number of the thread's schedstat file, or -1. Like a training step, this allocates nothing.
    int64_t DelayOf(int64_t thread) const
    {
        std::array<char, 96> path{};
        fmt::format_to(path.data(), "{}/schedstat", thread);
        const int folder = dirfd(m_threads);
        const int file = folder < 0 ? -1 : openat(folder, path.data(), O_RDONLY | O_CLOEXEC);
        if (file < 0)
            return -1;
        std::array<char, 96> text{};
        const bool isRead = read(file, text.data(), text.size() - 1) > 0;
        close(file);
        const size_t space = std::string_view(text.data()).find(' ');
        return isRead && space != std::string_view::npos ? std::strtoll(&text[space], nullptr, 10) : -1;
    }

    DIR* m_threads = opendir("/proc/self/task");
    std::vector<Reading> m_latest;
    std::vector<Reading> m_previous;
};

// The monitor's thread is detached, so this state must not have a destructor.
struct HostMonitor
{
    std::atomic<size_t> poolSize = 0; // Each use of the pool sets this, and the monitor clears it.
    std::atomic<bool> isBusy = false;

    // libgomp reads its spin count before any code of ours runs, and has no call to change it. But its manual says that
    // it spins only 100 times while there are more OpenMP threads than cores, so an idle team is added to the pool's.
    void StopSpinningFor(std::chrono::nanoseconds time, size_t threads)
    {
        std::jthread([&] {
            [[maybe_unused]] const int team = std::max(2, omp_get_num_procs() + 2 - static_cast<int>(threads));
#pragma omp parallel num_threads(team)
            isBusy = true;
            std::this_thread::sleep_for(time);
        }).join(); // A team ends with the thread that started it.
        isBusy = false;
    }

    // Only spinning threads show whether the host is still busy, so they are let spin again from time to time. That
    // happens more rarely the longer the host has been busy, and so a short burst of other work costs little.
    [[noreturn]] void Watch()
    {
        constexpr int fewestWindows = 4;
        constexpr int mostWindows = 128;
        RunQueueDelay delay;
        delay.SinceLastCall();
        for (int windows = fewestWindows;;)
        {
            // Reading a thread's delay takes microseconds, so with many threads it is done less often.
            const std::chrono::milliseconds window(30 + delay.ThreadCount());
            const auto start = std::chrono::steady_clock::now();
            size_t threads = 0;
            for (; threads == 0; threads = poolSize.exchange(0))
                std::this_thread::sleep_for(window);
            if (delay.SinceLastCall() < (std::chrono::steady_clock::now() - start) / 2)
            {
                windows = std::max(fewestWindows, windows / 2);
                continue;
            }
            StopSpinningFor(windows * window, threads);
            windows = std::min(mostWindows, windows * 4);
            delay.SinceLastCall();
        }
    }

    void Start()
    {
        if (IsSet("OMP_WAIT_POLICY") || IsSet("GOMP_SPINCOUNT") || IsSet("KMP_BLOCKTIME"))
            return;
        const auto watch = [this] {
            try
            {
                Watch();
            }
            catch (const std::exception&) // Without memory or a thread to spare, the pool keeps OpenMP's default.
            {
                isBusy = false;
            }
        };
        std::thread(watch).detach();
    }
};
} // namespace

bool IsHostBusy(size_t threads)
{
    static HostMonitor monitor;
    [[maybe_unused]] static const bool isStarted = (monitor.Start(), true);
    monitor.poolSize.store(threads, std::memory_order_relaxed);
    return monitor.isBusy.load(std::memory_order_relaxed);
}

void RunOnBusyHost(size_t tasks, size_t threads, void (*run)(const void* context, size_t task), const void* context)
{
    using Clock = std::chrono::steady_clock;
    thread_local Clock::duration saved{}; // The time that the pool has lately saved, which offsets its next loss.
    thread_local Clock::time_point aloneUntil;
    const Clock::time_point start = Clock::now();
    if (start < aloneUntil)
    {
        for (size_t task = 0; task < tasks; ++task)
            run(context, task);
        return;
    }

    Clock::rep work = 0;
    [[maybe_unused]] const auto team = static_cast<int>(threads);
#pragma omp parallel for num_threads(team) schedule(static, 1) reduction(+ : work)
    for (size_t task = 0; task < tasks; ++task)
    {
        const Clock::time_point begun = Clock::now();
        run(context, task);
        work += (Clock::now() - begun).count();
    }
    const Clock::time_point end = Clock::now();

    // Working alone for ten times a loss keeps the losses to a tenth of the time. A suspension looks like a very long
    // loss, which is why there is a limit.
    constexpr Clock::duration limit = std::chrono::milliseconds(50);
    saved = std::clamp(saved + Clock::duration(work) - (end - start), -limit, limit);
    if (saved < Clock::duration())
        aloneUntil = end - 10 * std::exchange(saved, {});
}
} // namespace lockstep::cpu
