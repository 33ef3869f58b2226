#pragma once

#include "Support.h"

#include <hwy/targets.h>

namespace support
{
/// Calls `body` with each instruction set that this processor has, alternating one thread and three.
inline void ForEachCpuPath(const std::function<void()>& body)
{
    size_t threads = 3;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets())
    {
        hwy::SetSupportedTargetsForTest(target);
        SetMaxNumCPUThreads(threads);
        BOOST_TEST_CONTEXT(hwy::TargetName(target) << " on " << threads << " threads")
        {
            body();
        }
        threads = 4 - threads;
    }
    hwy::SetSupportedTargetsForTest(0);
    SetMaxNumCPUThreads(0);
}
} // namespace support
