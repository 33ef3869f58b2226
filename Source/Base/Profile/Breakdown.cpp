#include "Base/Profile/Breakdown.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace lockstep
{
namespace
{
using NamedTimes = std::vector<std::pair<int64_t, std::string>>;

int64_t SumOf(const NamedTimes& times)
{
    int64_t sum = 0;
    for (const auto& [time, name] : times)
        sum += time;
    return sum;
}

// Replaces control characters, so that a name from a model cannot disturb the terminal.
std::string Printable(std::string text)
{
    std::ranges::replace_if(text, [](char c) { return static_cast<unsigned char>(c) < ' '; }, '?');
    return text;
}
} // namespace

SpanTimer& Breakdown::TimerOf(Activity activity, std::string_view name)
{
    constexpr size_t mostNames = 4096;
    auto& timers = m_timers.at(static_cast<size_t>(activity));
    auto known = timers.find(name);
    if (known == timers.end())
    {
        known = timers.try_emplace(std::string(timers.size() < mostNames ? name : "others")).first;
        known->second.activity = activity;
        known->second.name = known->first;
    }
    return known->second;
}

// Tracks how many communication spans are open. Time counts as hidden while a background span is open and the worker is
// not waiting in one of its own.
void Breakdown::Count(Activity activity, int change, int64_t now)
{
    if (m_inBackground > 0 && m_waiting == 0)
        m_hidden.thisStep += now - m_lastChange;
    m_lastChange = now;
    m_inBackground += activity == Activity::Background ? change : 0;
    m_waiting += activity == Activity::Communication ? change : 0;
}

void Breakdown::Enter(Activity activity, int64_t now)
{
    Count(activity, 1, now);
}

void Breakdown::Leave(SpanTimer& timer, int64_t ownTime, int64_t now)
{
    Count(timer.activity, -1, now);
    timer.thisStep += ownTime;
    m_hasComputed = m_hasComputed || timer.activity == Activity::Compute;
}

void Breakdown::EndStep(int64_t duration)
{
    const bool replaces = ++m_steps <= 2;
    const auto commit = [&](SpanTimer& timer) { timer.total = (replaces ? 0 : timer.total) + timer.thisStep; };
    for (auto& timers : m_timers)
        for (auto& [name, timer] : timers)
            commit(timer);
    commit(m_hidden);
    m_duration = (replaces ? 0 : m_duration) + duration;
    DropStep();
}

void Breakdown::DropStep()
{
    for (auto& timers : m_timers)
        for (auto& [name, timer] : timers)
            timer.thisStep = 0;
    m_hidden.thisStep = 0;
    m_hasComputed = false;
}

std::string Breakdown::Table(int64_t elapsed) const
{
    const auto timeOf = [&](const SpanTimer& timer) { return m_steps == 0 ? timer.thisStep : timer.total; };
    const int64_t whole = std::max<int64_t>(1, m_steps == 0 ? elapsed : m_duration);
    const size_t counted = m_steps > 1 ? m_steps - 1 : 1;
    std::string table;
    const auto line = [&](size_t depth, int64_t time, const std::string& name) {
        table += fmt::format(
            "{:12.3f} ms {:5.1f}%  {}{}\n", static_cast<double>(time) / 1e6 / static_cast<double>(counted),
            100 * static_cast<double>(time) / static_cast<double>(whole), std::string(2 * depth, ' '), Printable(name));
    };
    const auto largest = [&](size_t depth, NamedTimes times) {
        std::ranges::sort(times, std::greater());
        for (const auto& [time, name] : times)
            if (time * 100 >= whole)
                line(depth, time, name);
    };
    const auto timesOf = [&](Activity activity) {
        NamedTimes times;
        for (const auto& [name, timer] : m_timers.at(static_cast<size_t>(activity)))
            if (timeOf(timer) != 0)
                times.emplace_back(timeOf(timer), name);
        return times;
    };
    int64_t rest = whole;
    const auto section = [&](Activity activity, const char* title) {
        const int64_t time = SumOf(timesOf(activity));
        line(1, time, title);
        rest -= time;
    };

    line(0, whole,
         m_steps == 0   ? "in all, without a training step"
         : m_steps == 1 ? "the only step"
                        : fmt::format("a step, as the mean of steps 2 to {}", m_steps));
    section(Activity::Compute, "compute");
    std::map<std::string, NamedTimes> byOperator;
    for (const auto& [time, name] : timesOf(Activity::Compute))
        byOperator[name.substr(0, name.find(' '))].emplace_back(time, name);
    NamedTimes operators;
    operators.reserve(byOperator.size());
    for (const auto& [name, uses] : byOperator)
        operators.emplace_back(SumOf(uses), name);
    std::ranges::sort(operators, std::greater());
    for (const auto& [time, name] : operators)
    {
        line(2, time, name);
        largest(3, byOperator[name]);
    }
    section(Activity::Communication, "communication, exposed");
    largest(2, timesOf(Activity::Communication));
    section(Activity::Update, "update");
    section(Activity::Reading, "reading");
    line(1, std::max<int64_t>(0, rest), "the rest");
    largest(2, timesOf(Activity::Other));
    line(0, timeOf(m_hidden), "communication, hidden behind the above");
    return table;
}
} // namespace lockstep
