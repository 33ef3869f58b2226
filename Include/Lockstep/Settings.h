// Settings of this worker: logging, threads and seeds.
#pragma once

#include "Lockstep/Common.h"

namespace CNTK
{
enum class TraceLevel : unsigned int
{
    Error = 0,
    Warning = 1,
    Info = 2,
};

CNTK_API void SetTraceLevel(TraceLevel value);
CNTK_API TraceLevel GetTraceLevel();

/// Overrides the thread count, which is otherwise this rank's share of its cores. Zero restores that default.
CNTK_API void SetMaxNumCPUThreads(size_t numCPUThreads);
CNTK_API size_t GetMaxNumCPUThreads();

namespace Internal
{
/// The seed for an initializer or operator that was given none. It is the same on every rank.
CNTK_API size_t GenerateRandomSeed(bool perWorkerLocalValue = false);
CNTK_API unsigned long GetRandomSeed();

/// Makes every generated seed `value`.
CNTK_API void SetFixedRandomSeed(unsigned long value);
CNTK_API bool IsRandomSeedFixed();

/// Makes generated seeds count up from `value`.
CNTK_API void ResetRandomSeed(unsigned long value = 0);
} // namespace Internal
} // namespace CNTK
