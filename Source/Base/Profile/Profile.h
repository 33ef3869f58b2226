// One worker's profile: its spans on their way to the timeline, and their totals.
#pragma once

#include "Base/Profile/Breakdown.h"
#include "Base/Profile/TraceFile.h"

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

namespace lockstep
{
/// Nanoseconds since 1970 by the clock at the start of the process, so that it never jumps.
int64_t ProfileClock();

/// What the workers of a job have in common.
struct ProfileTimeBase
{
    int64_t run = 0;   ///< When rank 0 began. It tells this job's file from an earlier one.
    int64_t ahead = 0; ///< How far this process's clock is ahead of rank 0's.
    bool isShared = false;
};

/// This process's, until it joins a job.
ProfileTimeBase CurrentTimeBase();
void SetTimeBase(const ProfileTimeBase& base);

class Profile
{
public:
    /// Throws if the file cannot be written. The worker adds about `limit` bytes to it at most.
    Profile(const std::filesystem::path& path, size_t limit, bool isEnabled);
    ~Profile() { Finish(); }

    Profile(const Profile&) = delete;
    Profile& operator=(const Profile&) = delete;

    /// One with the same settings, for a serial worker.
    std::shared_ptr<Profile> CloneSettings() const;

    bool IsEnabled() const { return m_isEnabled; }
    void Enable(bool isEnabled);

    /// From now on each span begins and ends with `wait`, so that it holds the device's time for its work.
    void WaitForDevice(std::function<void()> wait);

    // For Span. Close returns the duration.
    SpanTimer& Open(Activity activity, std::string_view name);
    int64_t Close(SpanTimer& timer, int64_t start, int64_t inner);
    void EndStep();

    /// Writes what is pending. Null if the file has failed, which is only a warning.
    TraceFile* Flush();

    /// Writes the rest, and prints the breakdown on rank 0. Only the first call counts.
    void Finish() noexcept;

private:
    struct Event
    {
        const SpanTimer* timer; // Null for a step.
        size_t thread;
        int64_t start;
        int64_t duration;
    };

    void SynchronizeDevice(Activity activity);
    void Record(const Event& event);
    void FormatEvents();
    void Write(bool waitsForLock);

    std::filesystem::path m_path;
    size_t m_limit;
    std::atomic<bool> m_isEnabled;

    std::mutex m_mutex; // Guards the rest.
    std::optional<TraceFile> m_file;
    std::function<void()> m_waitForDevice;
    Breakdown m_breakdown;
    std::vector<Event> m_events;
    std::string m_text;
    size_t m_bytes = 0;
    size_t m_rank = 0;
    int64_t m_stepStart = ProfileClock();
    int64_t m_lastWrite = 0;
    bool m_isFinished = false;
};

/// The calling worker's, or null. The first call makes the one that LOCKSTEP_PROFILE asks for.
std::shared_ptr<Profile> CurrentProfile();

/// Null also while it is paused.
std::shared_ptr<Profile> EnabledProfile();

/// For the end of the worker.
void FinishProfile() noexcept;
} // namespace lockstep
