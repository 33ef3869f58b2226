#include "Collectives/WaitContext.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Worker.h"

#include <fmt/ranges.h>

#include <set>
#include <thread>

namespace lockstep
{
Seconds DefaultTimeout()
{
    const Seconds timeout(NumberSetting("LOCKSTEP_TIMEOUT").value_or(30 * 60));
    if (timeout.count() == 0)
        ThrowInvalidArgument("the environment variable LOCKSTEP_TIMEOUT must be more than 0 seconds");
    return timeout;
}

std::string WaitContext::StepOrActivity() const
{
    return step != 0 ? fmt::format("step {}", step) : activity;
}

Seconds WaitContext::FirstWarning() const
{
    return std::min<Seconds>(std::chrono::minutes(1), timeout / 2);
}

std::string WaitContext::WarningMessage(Seconds waited, const std::string& late) const
{
    return fmt::format("still waiting for {} after {:g} s in {}", late, waited.count(), StepOrActivity());
}

std::string WaitContext::TimeoutMessage(const std::string& late) const
{
    return fmt::format("timed out after {:g} s in {}, waiting for {}", timeout.count(), StepOrActivity(), late);
}

std::string WaitContext::PeerLeftMessage(size_t rank) const
{
    return fmt::format("rank {} has left the job, but is needed in {}", rank, StepOrActivity());
}

std::string FormatRanks(std::span<const size_t> ranks)
{
    return fmt::format("rank {}", fmt::join(std::set(ranks.begin(), ranks.end()), ", "));
}

bool IsReadyWithin(const std::future<void>& future, Seconds time)
{
    const auto start = AwakeClock::now();
    while (future.wait_for(AwakeClock::PollingPeriod) != std::future_status::ready)
        if (AwakeClock::now() - start >= time)
            return false;
    return true;
}

bool Waiter::Pause()
{
    constexpr size_t spins = 1000;
    const bool isOverlapped = m_wait.isOverlapped && *m_wait.isOverlapped;
    if (++m_pauses < spins && !isOverlapped)
        return false;
    m_sleeping = isOverlapped || m_waited > std::chrono::milliseconds(100);
    if (isOverlapped)
        std::this_thread::sleep_for(std::clamp(m_waited / 8, Seconds(50e-6), Seconds(1e-3)));
    else if (m_sleeping)
        std::this_thread::sleep_for(std::chrono::microseconds(m_waited > Seconds(1) ? 1000 : 100));
    else
        std::this_thread::yield();
    return IsReportDue();
}

bool Waiter::IsReportDue()
{
    const auto now = AwakeClock::now();
    if (m_start == AwakeClock::time_point())
        m_start = now;
    m_waited = now - m_start;
    const Seconds due = std::min(m_nextWarning, m_wait.timeout);
    return (!m_wait.observer || HasCalledRoll(*m_wait.observer, due)) && m_waited >= due;
}

// The roll takes a message between every two ranks, so it is called only just before its result is needed.
bool Waiter::HasCalledRoll(WaitObserver& observer, Seconds due)
{
    constexpr Seconds checkingPeriod(0.005);
    constexpr Seconds suspiciousWait(0.25);
    const Seconds timeToAnswer = std::min(Seconds(5), m_wait.FirstWarning() / 2);
    if (m_waited >= m_lastCheck + checkingPeriod)
    {
        m_lastCheck = m_waited;
        observer.CheckNotices();
    }
    if (m_waited >= suspiciousWait)
        observer.NotifyNeighbour();
    if (!m_rollCalled && m_waited >= due - timeToAnswer)
    {
        m_rollCalled = m_waited;
        observer.CallRoll();
    }
    return m_rollCalled && m_waited >= *m_rollCalled + timeToAnswer;
}

void Waiter::Report(const std::string& late)
{
    const std::vector<size_t> found = m_wait.observer ? m_wait.observer->LateRanks() : std::vector<size_t>();
    const std::string named = found.empty() ? late : FormatRanks(found);
    if (m_waited >= m_wait.timeout)
        throw std::runtime_error(m_wait.TimeoutMessage(named));
    Log(CNTK::TraceLevel::Warning, m_wait.WarningMessage(m_nextWarning, named));
    m_nextWarning *= 4;
    m_rollCalled.reset();
}
} // namespace lockstep
