// Where the time of a step goes. All times are nanoseconds.
#pragma once

#include "Base/Profile/Span.h"

#include <array>
#include <map>
#include <string>

namespace lockstep
{
constexpr std::array ActivityNames{"compute", "communication", "background", "update", "reading", "other"};

/// The spans of one name.
struct SpanTimer
{
    Activity activity = Activity::Other;
    std::string_view name;
    int64_t thisStep = 0;
    int64_t total = 0;
};

class Breakdown
{
public:
    /// It lasts as long as this does. Past a few thousand names, the new ones share a tally.
    SpanTimer& TimerOf(Activity activity, std::string_view name);

    void Enter(Activity activity, int64_t now);
    void Leave(SpanTimer& timer, int64_t ownTime, int64_t now);

    bool HasComputed() const { return m_hasComputed; }

    /// The first step compiles and warms up, so the second takes its place.
    void EndStep(int64_t duration);

    /// Forgets what has happened since the last step.
    void DropStep();

    size_t Steps() const { return m_steps; }

    /// The mean step as a table or, if there was none, the `elapsed` time.
    std::string Table(int64_t elapsed) const;

private:
    void Count(Activity activity, int change, int64_t now);

    std::array<std::map<std::string, SpanTimer, std::less<>>, ActivityNames.size()> m_timers;
    size_t m_steps = 0;
    int64_t m_duration = 0;
    bool m_hasComputed = false;
    SpanTimer m_hidden;
    int m_inBackground = 0;
    int m_waiting = 0;
    int64_t m_lastChange = 0;
};
} // namespace lockstep
