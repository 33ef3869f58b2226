#include "Lockstep/Settings.h"

#include "Base/Errors.h"
#include "Base/Worker.h"

using lockstep::CurrentWorker;

namespace CNTK
{
void SetTraceLevel(TraceLevel value)
{
    CurrentWorker().traceLevel = value;
}

TraceLevel GetTraceLevel()
{
    return CurrentWorker().traceLevel;
}

void SetMaxNumCPUThreads(size_t numCPUThreads)
{
    constexpr size_t limit = 4096;
    if (numCPUThreads > limit)
        lockstep::ThrowInvalidArgument("SetMaxNumCPUThreads: {} threads are more than the limit of {}", numCPUThreads,
                                       limit);
    CurrentWorker().chosenThreads = numCPUThreads;
}

size_t GetMaxNumCPUThreads()
{
    return CurrentWorker().Threads();
}

void SetCheckedMode(bool enable)
{
    CurrentWorker().isCheckedMode = enable;
}

bool GetCheckedMode()
{
    return CurrentWorker().isCheckedMode;
}

namespace Internal
{
bool MaxNumCPUThreadsSet()
{
    return CurrentWorker().chosenThreads != 0;
}

size_t GenerateRandomSeed(bool /*perWorkerLocalValue*/)
{
    return IsRandomSeedFixed() ? GetRandomSeed() : CurrentWorker().nextSeed++;
}

unsigned long GetRandomSeed()
{
    return CurrentWorker().nextSeed;
}

void SetFixedRandomSeed(unsigned long value)
{
    CurrentWorker().nextSeed = value;
    CurrentWorker().seedIsFixed = true;
}

bool IsRandomSeedFixed()
{
    return CurrentWorker().seedIsFixed;
}

void ResetRandomSeed(unsigned long value)
{
    CurrentWorker().nextSeed = value;
    CurrentWorker().seedIsFixed = false;
}

void AllowRenamingFunctions()
{
    CurrentWorker().allowsRenaming = true;
}

bool IsRenamingFunctionsAllowed()
{
    return CurrentWorker().allowsRenaming;
}

void AlwaysAllowSettingDefaultDevice()
{
    CurrentWorker().allowsChangeOfDevice = true;
}

bool IsSettingDefaultDeviceAlwaysAllowed()
{
    return CurrentWorker().allowsChangeOfDevice;
}

void StartProfiler(const std::wstring& /*profilerDir*/, bool /*profilerSyncGpu*/, size_t /*profilerBufferSize*/)
{
    EnableProfiler();
}

void EnableProfiler()
{
    lockstep::ThrowNotSupportedYet("the profiler");
}

void EnableNodeTiming()
{
    lockstep::ThrowNotSupportedYet("node timing");
}

void EnableSynchronousGPUKernelExecution()
{
    lockstep::ThrowNotSupportedYet("waiting for each GPU kernel, other than with CUDA_LAUNCH_BLOCKING=1,");
}
} // namespace Internal
} // namespace CNTK
