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

namespace Internal
{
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
} // namespace Internal
} // namespace CNTK
