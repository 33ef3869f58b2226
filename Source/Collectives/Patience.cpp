#include "Collectives/Patience.h"

#include "Base/Environment.h"
#include "Base/Errors.h"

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

std::string Patience::TimeoutMessage() const
{
    return fmt::format("timed out after {:g} s in {}", timeout.count(), activity);
}

bool Waiter::Pause()
{
    constexpr size_t spins = 1000;
    if (++m_pauses < spins)
        return true;
    const auto now = std::chrono::steady_clock::now();
    if (m_pauses == spins)
        m_start = now;
    m_sleeping = now - m_start > std::chrono::milliseconds(100);
    if (m_sleeping)
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    else
        std::this_thread::yield();
    return now - m_start < m_timeout;
}
} // namespace lockstep
