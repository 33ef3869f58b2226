// Dividing work among this rank's threads, which are one OpenMP pool shared with oneDNN.
#pragma once

#include "Base/Arithmetic.h"
#include "Base/Worker.h"

#include <omp.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lockstep::cpu
{
/// While it lives, this thread treats denormal numbers, which can be a hundred times slower, as zero,
/// and libraries that it calls use `threads` threads.
class ComputeScope
{
public:
    explicit ComputeScope(size_t threads)
    {
        omp_set_num_threads(static_cast<int>(threads));
#if defined(__x86_64__)
        constexpr unsigned flushToZero = 0x8000;
        constexpr unsigned denormalsAreZero = 0x40;
        _mm_setcsr(m_floatMode | flushToZero | denormalsAreZero);
#endif
    }

    ~ComputeScope()
    {
        omp_set_num_threads(m_threads);
#if defined(__x86_64__)
        _mm_setcsr(m_floatMode);
#endif
    }

    ComputeScope(const ComputeScope&) = delete;
    ComputeScope& operator=(const ComputeScope&) = delete;

private:
    int m_threads = omp_get_max_threads();
#if defined(__x86_64__)
    unsigned m_floatMode = _mm_getcsr();
#endif
};

/// How many tasks are worth starting for a pass over `elements`.
inline size_t TaskCount(size_t elements)
{
    constexpr size_t smallestTask = 8192;
    return std::clamp<size_t>(elements / smallestTask, 1, CurrentWorker().Threads());
}

/// Calls `body(task, range)` for the non-empty ones of `tasks` pieces of [0, count), cut at multiples of `unit`.
/// `body` must not throw.
void ParallelFor(size_t tasks, size_t count, size_t unit, const auto& body)
{
    const auto run = [&](size_t task) {
        const ComputeScope scope(1);
        if (const Range range = PartOf(count, task, tasks, unit); range.Size() != 0)
            body(task, range);
    };
    if (tasks == 1)
        return run(0);
    // Always the whole pool: libgomp ends and restarts threads when the team size changes.
    [[maybe_unused]] const auto threads = static_cast<int>(CurrentWorker().Threads());
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (size_t task = 0; task < tasks; ++task)
        run(task);
}
} // namespace lockstep::cpu
