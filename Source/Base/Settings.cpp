#include "Lockstep/Settings.h"

#include "Base/Environment.h"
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

void SetMixedPrecision(MixedPrecision precision)
{
    if (precision > MixedPrecision::BFloat16Emulated)
        lockstep::ThrowInvalidArgument("SetMixedPrecision: {} is not a MixedPrecision",
                                       static_cast<unsigned>(precision));
    CurrentWorker().mixedPrecision = precision;
}

MixedPrecision GetMixedPrecision()
{
    if (const MixedPrecision chosen = CurrentWorker().mixedPrecision; chosen != lockstep::Worker::NoPrecision)
        return chosen;
    const std::string name = lockstep::TextSetting("LOCKSTEP_MIXED_PRECISION", "off");
    if (name != "off" && name != "bf16" && name != "bf16-emulated")
        lockstep::ThrowInvalidArgument(
            "the environment variable LOCKSTEP_MIXED_PRECISION is '{}', but must be off, bf16 or bf16-emulated", name);
    return CurrentWorker().mixedPrecision = name == "off"    ? MixedPrecision::Off
                                            : name == "bf16" ? MixedPrecision::BFloat16
                                                             : MixedPrecision::BFloat16Emulated;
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
