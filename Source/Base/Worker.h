// The state that belongs to one worker of a job. Everything reaches it through CurrentWorker().
#pragma once

#include "Lockstep/Device.h"
#include "Lockstep/Settings.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep
{
class Profile;
class Recorder;

struct Worker
{
    std::atomic<size_t> rank = 0;
    std::atomic<size_t> localRank = 0;
    std::atomic<size_t> count = 1;

    std::mutex deviceMutex;
    std::optional<CNTK::DeviceDescriptor> defaultDevice;
    bool defaultDeviceIsInUse = false;
    std::vector<CNTK::DeviceDescriptor> excludedDevices;

    std::atomic<size_t> coreShare = 1;
    std::atomic<size_t> chosenThreads = 0;

    std::atomic<size_t> nextSeed = 0;
    std::atomic<bool> seedIsFixed = false;
    std::atomic<size_t> nextUid = 0;

    std::atomic<bool> unitGainByDefault = true;
    std::atomic<bool> isCheckedMode = false;
    std::atomic<bool> allowsRenaming = false;
    std::atomic<bool> allowsChangeOfDevice = false;
    std::atomic<CNTK::TraceLevel> traceLevel = CNTK::TraceLevel::Warning;

    std::atomic<bool> hasReportedNonFinite = false;

    std::once_flag recorderIsMade;
    std::shared_ptr<Recorder> recorder;
    std::atomic<size_t> backwardSamples = 0; ///< Of Function::Backward, for the recorder.

    static constexpr auto NoPrecision = static_cast<CNTK::MixedPrecision>(~0U);
    std::atomic<CNTK::MixedPrecision> mixedPrecision = NoPrecision; ///< GetMixedPrecision fills it in.

    std::mutex profileMutex;
    std::shared_ptr<Profile> profile;
    bool hasChosenProfile = false;

    Worker();

    /// Makes this one of `workers` that start as copies of `parent`, as processes do, and divide its cores.
    void Inherit(Worker& parent, size_t ownRank, size_t workers);

    /// SetMaxNumCPUThreads wins over OMP_NUM_THREADS, which wins over the share of cores.
    size_t Threads() const;
    std::wstring NewUid(std::wstring_view prefix);

private:
    size_t m_environmentThreads;
};

Worker& CurrentWorker();

/// Makes CurrentWorker return `worker` on the calling thread, or with null the process's own again.
void AdoptWorker(Worker* worker);

/// While it lives, it stands in for the worker's trace level on the calling thread.
class TraceScope
{
public:
    explicit TraceScope(CNTK::TraceLevel level);
    TraceScope(const TraceScope&) = delete;
    TraceScope& operator=(const TraceScope&) = delete;
    ~TraceScope();

private:
    std::optional<CNTK::TraceLevel> m_outer;
};

/// Writes one line to standard error, tagged with the rank if there are several.
void Log(CNTK::TraceLevel level, std::string_view message);
} // namespace lockstep
