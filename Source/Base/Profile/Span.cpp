#include "Base/Profile/Span.h"

#include "Base/Profile/Profile.h"

#include <utility>

namespace lockstep
{
namespace
{
thread_local Span* InnermostSpan = nullptr; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
} // namespace

void Span::Begin(Activity activity, std::string_view name)
{
    std::shared_ptr<Profile> profile = EnabledProfile();
    if (!profile)
        return;
    m_timer = &profile->Open(activity, name);
    m_profile = std::move(profile);
    m_outer = std::exchange(InnermostSpan, this);
    m_start = ProfileClock();
}

void Span::End() noexcept
{
    InnermostSpan = m_outer;
    bool isInUpdate = false;
    for (const Span* span = m_outer; span; span = span->m_outer)
        isInUpdate = isInUpdate || span->m_timer->activity == Activity::Update;
    try
    {
        const int64_t duration = m_profile->Close(*m_timer, m_start, m_inner);
        if (m_outer)
            m_outer->m_inner += duration;
        if (m_timer->activity == Activity::Update && !isInUpdate)
            m_profile->EndStep();
    }
    catch (const std::exception&) // NOLINT(bugprone-empty-catch): a failed GPU throws again at its next use
    {
    }
}
} // namespace lockstep
