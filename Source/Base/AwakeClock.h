// The clock of every timeout. It stands still while the process is suspended.
#pragma once

#include <algorithm>
#include <chrono>
#include <mutex>

namespace lockstep
{
/// A steady clock that leaves out the time during which the process could not run: after Ctrl-Z, `scontrol suspend` or
/// `docker pause`, or in a debugger. A process is not told of most of these, so the clock takes any long gap between
/// two readings for a suspension. Code that waits must therefore read the clock at least once in each PollingPeriod.
struct AwakeClock
{
    // NOLINTBEGIN(readability-identifier-naming): the names of a standard clock
    using duration = std::chrono::nanoseconds;
    using rep = duration::rep;
    using period = duration::period;
    using time_point = std::chrono::time_point<AwakeClock>;
    static constexpr bool is_steady = false;

    static time_point now()
    {
        static std::mutex mutex;
        static std::chrono::steady_clock::time_point lastReading;
        static time_point awake;
        const std::scoped_lock lock(mutex);
        const auto reading = std::chrono::steady_clock::now();
        awake += std::min<duration>(reading - lastReading, LongestGap);
        lastReading = reading;
        return awake;
    }
    // NOLINTEND(readability-identifier-naming)

    static constexpr std::chrono::milliseconds PollingPeriod{100};

    /// The most that the clock advances between two readings, and so the most that a suspension adds to a wait.
    static constexpr std::chrono::milliseconds LongestGap{250};
};
} // namespace lockstep
