// Marking a stretch of work for the profile.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

namespace lockstep
{
class Profile;
struct SpanTimer;

enum class Activity : uint8_t
{
    Compute,       ///< The first word of its name is the operator.
    Communication, ///< The worker exchanges, or waits for the other ranks.
    Background,    ///< Another thread exchanges for it. That is hidden while the worker does something else.
    Update,        ///< The first to end after some computing ends a step.
    Reading,
    Other,
};

/// Set for good once any worker of the process is profiled.
inline std::atomic<bool> MayBeProfiling = false; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// Times its own life. Spans nest, and the inner one's time does not count for the outer one.
class Span
{
public:
    /// The first of a run throws if the profile cannot be written.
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
