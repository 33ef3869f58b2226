// Waiting for other ranks, with a deadline.
#pragma once

#include <chrono>
#include <string>

namespace lockstep
{
using Seconds = std::chrono::duration<double>;

/// LOCKSTEP_TIMEOUT, or 30 minutes.
Seconds DefaultTimeout();

/// How long a call may wait for its peers, and what to call it if they do not come.
struct Patience
{
    Seconds timeout;
    const char* activity;

    std::string TimeoutMessage() const;
};

/// Paces a polling loop: it spins at first, then yields its core, then sleeps.
class Waiter
{
public:
    explicit Waiter(const Patience& patience) : m_timeout(patience.timeout) {}

    /// Returns false once the deadline has passed.
    bool Pause();

    bool IsSleeping() const { return m_sleeping; }

private:
    Seconds m_timeout;
    size_t m_pauses = 0;
    bool m_sleeping = false;
    std::chrono::steady_clock::time_point m_start;
};
} // namespace lockstep
