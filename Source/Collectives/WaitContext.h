// Waiting for other ranks, with a deadline.
#pragma once

#include <chrono>
#include <span>
#include <string>

namespace lockstep
{
using Seconds = std::chrono::duration<double>;

/// LOCKSTEP_TIMEOUT, or 30 minutes.
Seconds DefaultTimeout();

/// How long a call may wait for its peers, and what to call it if they do not come.
struct WaitContext
{
    Seconds timeout;

    /// Ranks in different activities fail, naming both.
    const char* activity;

    /// From 1, if the call is part of a training step.
    size_t step = 0;

    /// From 1, if a learner makes the call. Ranks that exchange for different learners fail.
    size_t learner = 0;

    /// The step, or else the activity.
    std::string StepOrActivity() const;

    /// When a wait first says whom it is for: after a minute, or halfway through a shorter timeout.
    Seconds FirstWarning() const;

    std::string WarningMessage(Seconds waited, const std::string& late) const;
    std::string TimeoutMessage(const std::string& late) const;
    std::string PeerLeftMessage(size_t rank) const;
};

/// Such as "rank 1, 4": in order, and each once.
std::string FormatRanks(std::span<const size_t> ranks);

/// The clock of one wait.
class Waiter
{
public:
    explicit Waiter(const WaitContext& wait) : m_wait(wait), m_nextWarning(wait.FirstWarning()) {}

    /// Paces a polling loop: it spins at first, then yields its core, then sleeps. Returns IsReportDue.
    bool Pause();

    bool IsSleeping() const { return m_sleeping; }

    /// The first call starts the clock.
    bool IsReportDue();

    /// Logs whom the wait is for, or throws that once the deadline has passed.
    void Report(const std::string& late);

private:
    WaitContext m_wait;
    Seconds m_nextWarning;
    Seconds m_waited{};
    size_t m_pauses = 0;
    bool m_sleeping = false;
    std::chrono::steady_clock::time_point m_start;
};
} // namespace lockstep
