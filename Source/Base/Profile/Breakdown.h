// The profile's summary table, which shows where the time of a training step goes. All times are in nanoseconds.
#pragma once

#include "Base/Profile/Activity.h"

#include <array>
#include <map>
#include <string>
#include <string_view>

namespace lockstep
{
constexpr std::array ActivityNames{"compute", "communication", "background", "update", "reading", "other"};

/// The accumulated time of all spans that have the same activity and name.
struct SpanTimer
{
    Activity activity = Activity::Other;
    std::string_view name;
    int64_t thisStep = 0; ///< The time in the current step.
    int64_t total = 0;    ///< The time in the completed steps that are counted.
};

class Breakdown
{
public:
    /// Returns the timer for these spans, which stays valid as long as the Breakdown does. Once an activity has a few
    /// thousand names, any new names share one timer.
    SpanTimer& TimerOf(Activity activity, std::string_view name);

    /// These record the start and the end of a span. `ownTime` excludes the time of nested spans.
    void Enter(Activity activity, int64_t now);
    void Leave(SpanTimer& timer, int64_t ownTime, int64_t now);

    /// Returns whether a Compute span has ended in the current step.
    bool HasComputed() const { return m_hasComputed; }

    /// Adds the current step to the totals. The first step includes compiling and warming up, so the second replaces
    /// it.
    void EndStep(int64_t duration);

    /// Discards the times of the current, unfinished step.
    void DropStep();

    size_t Steps() const { return m_steps; }

    /// Formats the mean time of a step as a table. If there was no step, the table divides up `elapsed` instead.
    std::string Table(int64_t elapsed) const;

private:
    void Count(Activity activity, int change, int64_t now);

    std::array<std::map<std::string, SpanTimer, std::less<>>, ActivityNames.size()> m_timers;
    size_t m_steps = 0;
    int64_t m_duration = 0;
    bool m_hasComputed = false;
    SpanTimer m_hidden; // Background communication while the worker was not waiting for it.
    int m_inBackground = 0;
    int m_waiting = 0;
    int64_t m_lastChange = 0;
};
} // namespace lockstep
