// Marking a piece of work, so that it appears in the profile.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

namespace lockstep
{
class Profile;
struct SpanTimer;

/// The kind of work in a span, which decides where the summary table counts its time.
enum class Activity : uint8_t
{
    Compute,       ///< Running the graph. The first word of the span's name is the operator.
    Communication, ///< The worker is exchanging data or waiting for other ranks.
    Background,    ///< Another thread is exchanging data, which overlaps with the worker's own work.
    Update,        ///< Updating parameters. The first such span to end after any computing ends the step.
    Reading,
    Other,
};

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
