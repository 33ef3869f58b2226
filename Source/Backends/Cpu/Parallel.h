// Divides work among this rank's threads, which form one OpenMP pool that oneDNN also uses.
#pragma once

#include "Backends/Cpu/BusyHost.h"
#include "Backends/Cpu/FloatMode.h"
#include "Base/Arithmetic.h"
#include "Base/Worker.h"

#include <omp.h>

#include <atomic>
#include <exception>

namespace lockstep::cpu
{
/// While this object exists, the current thread flushes denormal numbers to zero, because they can be a hundred times
/// slower. Libraries that the thread calls use `threads` threads.
class ComputeScope
{
public:
    explicit ComputeScope(size_t threads)
    {
        omp_set_num_threads(static_cast<int>(threads));
        SetFloatMode(m_floatMode | FlushesDenormals);
    }

    ~ComputeScope()
    {
        omp_set_num_threads(m_threads);
        SetFloatMode(m_floatMode);
    }

    ComputeScope(const ComputeScope&) = delete;
    ComputeScope& operator=(const ComputeScope&) = delete;

private:
    int m_threads = omp_get_max_threads();
    uint64_t m_floatMode = FloatMode();
};

/// The fewest elements that are worth a task.
constexpr size_t SmallestTask = 8192;

/// How many tasks are worth starting for a pass over `elements`. No result may depend on this number: see SumTree.h.
inline size_t TaskCount(size_t elements)
{
    return std::clamp<size_t>(elements / SmallestTask, 1, CurrentWorker().Threads());
}

/// Cuts [0, count) into `tasks` pieces at multiples of `unit`, and calls `body(task, range)` in parallel for each piece
/// that is not empty. `body` must not throw.
void ParallelFor(size_t tasks, size_t count, size_t unit, const auto& body)
{
    const auto run = [&](size_t task) {
        const ComputeScope scope(1);
        if (const Range range = PartOf(count, task, tasks, unit); range.Size() != 0)
            body(task, range);
    };
    if (tasks == 1)
        return run(0);
    // Always use the whole pool, because libgomp stops and restarts threads whenever the team size changes.
    const size_t threads = CurrentWorker().Threads();
    if (IsHostBusy(threads))
        return RunOnBusyHost(
            tasks, threads, [](const void* context, size_t task) { (*static_cast<decltype(&run)>(context))(task); },
            &run);
    [[maybe_unused]] const auto team = static_cast<int>(threads);
#pragma omp parallel for num_threads(team) schedule(static, 1)
    for (size_t task = 0; task < tasks; ++task)
        run(task);
}

/// Like ParallelFor with a unit of 1, but `body` may throw. One of the exceptions is thrown again once all tasks have
/// ended.
void ParallelForThatThrows(size_t tasks, size_t count, const auto& body)
{
    std::exception_ptr failure;
    std::atomic_flag hasFailed;
    ParallelFor(tasks, count, 1, [&](size_t task, Range range) {
        try
        {
            body(task, range);
        }
        catch (...)
        {
            if (!hasFailed.test_and_set())
                failure = std::current_exception();
        }
    });
    if (failure)
        std::rethrow_exception(failure);
}

/// Calls `body(index)` for every index below `count`. Each of the `tasks` takes consecutive indices.
void ParallelForEach(size_t tasks, size_t count, const auto& body)
{
    ParallelFor(tasks, count, 1, [&](size_t /*task*/, Range range) {
        for (size_t index = range.begin; index < range.end; ++index)
            body(index);
    });
}
} // namespace lockstep::cpu
