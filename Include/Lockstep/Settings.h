// Settings of this worker: logging, threads, precision, seeds and the profiler.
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

/// How products and convolutions of floats are computed. Weights, gradients and all other values stay floats.
enum class MixedPrecision : unsigned int
{
    Off = 0,
    BFloat16 = 1,         ///< Operands are rounded to bfloat16 and summed in float. Without hardware for that, Off.
    BFloat16Emulated = 2, ///< On any CPU. Without the hardware it is slower than Off, but shows the accuracy.
};

/// Overrides LOCKSTEP_MIXED_PRECISION, from the next evaluation or training step on.
CNTK_API void SetMixedPrecision(MixedPrecision precision);
CNTK_API MixedPrecision GetMixedPrecision();

/// Lockstep always makes its checks, so this is only remembered.
CNTK_API void SetCheckedMode(bool enable);
CNTK_API bool GetCheckedMode();

namespace Internal
{
CNTK_API bool MaxNumCPUThreadsSet();

/// The seed for an initializer or operator that was given none. It is the same on every rank.
CNTK_API size_t GenerateRandomSeed(bool perWorkerLocalValue = false);
CNTK_API unsigned long GetRandomSeed();

/// Makes every generated seed `value`.
CNTK_API void SetFixedRandomSeed(unsigned long value);
CNTK_API bool IsRandomSeedFixed();

/// Makes generated seeds count up from `value`.
CNTK_API void ResetRandomSeed(unsigned long value = 0);

/// Lets SetName replace a name.
CNTK_API void AllowRenamingFunctions();
CNTK_API bool IsRenamingFunctionsAllowed();

/// Lets TrySetDefaultDevice replace a device that is in use.
CNTK_API void AlwaysAllowSettingDefaultDevice();
CNTK_API bool IsSettingDefaultDeviceAlwaysAllowed();

// Switches for the insides of CNTK's engine, which change no result. Lockstep is always deterministic and always shares
// memory between values, so they do nothing.
inline void ForceDeterministicAlgorithms()
{
}
inline bool ShouldForceDeterministicAlgorithms()
{
    return true;
}
inline void EnableForwardValuesSharing()
{
}
inline void DisableForwardValuesSharing()
{
}
inline void EnableGradientAccumulationOptimization()
{
}
inline void DisableGradientAccumulationOptimization()
{
}
inline void EnableCPUEvalOptimization()
{
}
inline void DisableCPUEvalOptimization()
{
}
inline void SetAutomaticUnpackingOfPackedValues(bool /*disable*/)
{
}
inline void SetComputationNetworkTraceLevel(int /*traceLevel*/)
{
}
inline int GetComputationNetworkTraceLevel()
{
    return 0;
}
inline void SetGPUMemoryAllocationTraceLevel(int /*traceLevel*/)
{
}
inline void SetMathLibTraceLevel(int /*traceLevel*/)
{
}
inline void SetMPIPackThreshold(size_t /*packThresholdInBytes*/)
{
}
inline void UseSparseGradientAggregationInDataParallelSGD(bool /*enable*/)
{
}

constexpr uint64_t DefaultProfilerBufferSize = uint64_t{32} << 20;

/// Prepares a profile, which records between EnableProfiler and DisableProfiler. The timeline goes to "timeline.json"
/// in `profilerDir`, or to the file that LOCKSTEP_PROFILE names, and gets about `profilerBufferSize` bytes at most from
/// this worker. Spans always wait for the GPU.
CNTK_API void StartProfiler(const std::wstring& profilerDir = L"profiler", bool profilerSyncGpu = false,
                            size_t profilerBufferSize = DefaultProfilerBufferSize);
CNTK_API void EnableProfiler();
CNTK_API void DisableProfiler();

/// Writes the rest of the timeline and prints where the time went, as the end of the worker does.
CNTK_API void StopProfiler();

// Turning these on is not supported yet, so there is never anything to turn off.
CNTK_API void EnableNodeTiming();
CNTK_API void EnableSynchronousGPUKernelExecution();
inline void DisableNodeTimeing()
{
}
inline bool IsSynchronousGPUKernelExecutionEnabled()
{
    return false;
}
} // namespace Internal
} // namespace CNTK
