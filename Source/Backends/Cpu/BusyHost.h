// Keeps the thread pool from being slower than one thread when other programs compete for its cores.
//
// OpenMP's threads spin for milliseconds while they wait, which is fastest on a quiet host. On a busy host, a spinning
// thread takes the core from the very thread that it waits for, and each parallel region costs a whole time slice. So a
// monitor thread watches how long this process waits for cores, and stops the spinning while that is long.
#pragma once

#include <cstddef>

namespace lockstep::cpu
{
/// Call this before each use of a pool of `threads`. The first call starts the monitor. It always returns false if the
/// user has chosen how threads wait, with OMP_WAIT_POLICY, GOMP_SPINCOUNT or KMP_BLOCKTIME.
bool IsHostBusy(size_t threads);

/// Calls `run(context, task)` for each task. Even a sleeping thread is slow to get a core on a busy host, so whenever
/// the pool has taken longer than its tasks together, the calling thread runs all tasks itself for a while. The tasks
/// are the same either way, and so are the results.
void RunOnBusyHost(size_t tasks, size_t threads, void (*run)(const void* context, size_t task), const void* context);
} // namespace lockstep::cpu
