// Marking a piece of work, so that it appears in the profile.
#pragma once

#include "Base/Profile/Activity.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

namespace lockstep
{
class Profile;
struct SpanTimer;

/// Becomes true, and stays true, once any worker of the process is profiled. Until then a Span costs only one branch.
inline std::atomic<bool> MayBeProfiling = false; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// Measures the time from its construction to its destruction. Spans nest, and the summary does not count an inner
/// span's time for the outer span.
class Span
{
public:
    /// The first span of a run throws if the profile's file cannot be written.
    Span(Activity activity, std::string_view name)
    {
        if (MayBeProfiling.load(std::memory_order_relaxed)) [[unlikely]]
            Begin(activity, name);
    }

    ~Span()
    {
        if (m_profile) [[unlikely]]
            End();
    }

    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;

private:
    void Begin(Activity activity, std::string_view name);
    void End() noexcept;

    std::shared_ptr<Profile> m_profile;
    SpanTimer* m_timer = nullptr;
    Span* m_outer = nullptr;
    int64_t m_start = 0;
    int64_t m_inner = 0;
};
} // namespace lockstep
