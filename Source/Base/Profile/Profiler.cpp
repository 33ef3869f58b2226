// Turning a worker's profile on and off, by LOCKSTEP_PROFILE or by CNTK's functions.
#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Profile/Profile.h"
#include "Base/Profile/Span.h"
#include "Base/Worker.h"

#include <unistd.h>

#include <chrono>

namespace lockstep
{
namespace
{
constexpr const char* ProfileVariable = "LOCKSTEP_PROFILE";

template <typename Clock>
int64_t NanosecondsOf()
{
    return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

struct ProfiledProcess
{
    pid_t id = getpid();
    int64_t boot = NanosecondsOf<std::chrono::system_clock>() - NanosecondsOf<std::chrono::steady_clock>();
    std::mutex mutex;
    ProfileTimeBase base{NanosecondsOf<std::chrono::system_clock>()};
};

ProfiledProcess& ThisProcess()
{
    static auto* const process = new ProfiledProcess; // Never destroyed, because exit handlers use it.
    return *process;
}

[[gnu::constructor]] void NoteProfileVariable()
{
    MayBeProfiling = IsSet(ProfileVariable);
}

// Arranges for the process's profile to be finished at exit. (A serial worker's profile ends with that worker.) A
// forked child must not finish the profile that it inherited.
void FinishAtExit()
{
    ThisProcess();
    static const int registered = std::atexit([] {
        if (getpid() == ThisProcess().id)
            FinishProfile();
    });
    std::ignore = registered;
}

std::shared_ptr<Profile> ReplaceProfile(std::shared_ptr<Profile> profile)
{
    Worker& worker = CurrentWorker();
    const std::scoped_lock lock(worker.profileMutex);
    worker.hasChosenProfile = true;
    return std::exchange(worker.profile, std::move(profile));
}
} // namespace

int64_t ProfileClock()
{
    return ThisProcess().boot + NanosecondsOf<std::chrono::steady_clock>();
}

ProfileTimeBase CurrentTimeBase()
{
    const std::scoped_lock lock(ThisProcess().mutex);
    return ThisProcess().base;
}

void SetTimeBase(const ProfileTimeBase& base)
{
    const std::scoped_lock lock(ThisProcess().mutex);
    ThisProcess().base = base;
}

void InheritProfile(Worker& worker, Worker& parent)
{
    const std::scoped_lock lock(parent.profileMutex);
    worker.profile = parent.profile ? parent.profile->CloneSettings() : nullptr;
    worker.hasChosenProfile = parent.hasChosenProfile;
}

std::shared_ptr<Profile> CurrentProfile()
{
    Worker& worker = CurrentWorker();
    const std::scoped_lock lock(worker.profileMutex);
    if (!worker.hasChosenProfile && IsSet(ProfileVariable))
    {
        FinishAtExit();
        try
        {
            worker.profile = std::make_shared<Profile>(TextSetting(ProfileVariable, ""),
                                                       CNTK::Internal::DefaultProfilerBufferSize, true);
            MayBeProfiling = true; // The program itself may have set the variable.
        }
        catch (const std::runtime_error& error)
        {
            ThrowRuntimeError("{}: set {} to a file that can be written", error.what(), ProfileVariable);
        }
    }
    worker.hasChosenProfile = true;
    return worker.profile;
}

std::shared_ptr<Profile> EnabledProfile()
{
    std::shared_ptr<Profile> profile = CurrentProfile();
    return profile && profile->IsEnabled() ? profile : nullptr;
}

void FinishProfile() noexcept
{
    if (const std::shared_ptr<Profile> profile = ReplaceProfile(nullptr))
        profile->Finish();
}
} // namespace lockstep

namespace CNTK::Internal
{
void StartProfiler(const std::wstring& profilerDir, bool /*profilerSyncGpu*/, size_t profilerBufferSize)
{
    using namespace lockstep;
    const std::filesystem::path path = TextSetting(ProfileVariable, PathOf(profilerDir) / "timeline.json");
    FinishAtExit();
    if (const auto earlier = ReplaceProfile(std::make_shared<Profile>(path, profilerBufferSize, false)))
        earlier->Finish();
    MayBeProfiling = true;
}

void EnableProfiler()
{
    if (const auto profile = lockstep::CurrentProfile())
        profile->Enable(true);
}

void DisableProfiler()
{
    if (const auto profile = lockstep::CurrentProfile())
        profile->Enable(false);
}

void StopProfiler()
{
    lockstep::FinishProfile();
}
} // namespace CNTK::Internal
