// The profile of one worker. It buffers the worker's spans, appends them to the trace file, and keeps their totals.
#pragma once

#include "Base/Profile/Breakdown.h"
#include "Base/Profile/TraceFile.h"

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace lockstep
{
struct Worker;

/// Returns nanoseconds since 1970. The wall clock is read only once, so the result never jumps when that is adjusted.
int64_t ProfileClock();

/// How this process's clock relates to the job's common timeline.
struct ProfileTimeBase
{
    int64_t run = 0;       ///< When rank 0 began. This also tells this job's trace file from an earlier job's.
    int64_t ahead = 0;     ///< How far this process's clock is ahead of rank 0's.
    bool isShared = false; ///< Whether the process has joined a job, so that `run` is rank 0's.
};

/// Returns the job's time base. Before the process has joined a job, the time base is that of the process alone.
ProfileTimeBase CurrentTimeBase();
void SetTimeBase(const ProfileTimeBase& base);

class Profile
{
public:
    /// Throws if the file cannot be written. This worker stops adding events to the file after about `limit` bytes.
    Profile(const std::filesystem::path& path, size_t limit, bool isEnabled);
    ~Profile() { Finish(); }

    Profile(const Profile&) = delete;
    Profile& operator=(const Profile&) = delete;

    /// Returns a new, empty profile with the same file and settings, for a serial worker.
    std::shared_ptr<Profile> CloneSettings() const;

    bool IsEnabled() const { return m_isEnabled; }
    void Enable(bool isEnabled);

    /// Makes every later span call `wait` at its start and its end, so that the span includes the time that the GPU
    /// takes for its work.
    void WaitForDevice(std::function<void()> wait);

    // Span calls these three. `inner` is the time spent in nested spans, and Close returns the span's whole duration.
    SpanTimer& Open(Activity activity, std::string_view name);
    int64_t Close(SpanTimer& timer, int64_t start, int64_t inner);
    void EndStep();

    /// Writes the buffered events and returns the file. If writing has failed, it returns null; the failure only causes
    /// a warning.
    TraceFile* Flush();

    /// Writes the remaining events and, on rank 0, prints the summary table. Later calls do nothing.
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

    std::mutex m_mutex; // Guards the members below.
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

/// Returns the calling worker's profile, or null if it has none. The first call creates one if LOCKSTEP_PROFILE is set.
std::shared_ptr<Profile> CurrentProfile();

/// Like CurrentProfile, but also returns null while the profile is disabled.
std::shared_ptr<Profile> EnabledProfile();

/// Finishes the calling worker's profile, if it has one, and stops profiling.
void FinishProfile() noexcept;

/// Gives a new serial worker a profile with the settings of its parent's.
void InheritProfile(Worker& worker, Worker& parent);
} // namespace lockstep
