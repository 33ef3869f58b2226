#include "Base/Worker.h"

#include "Base/Cores.h"
#include "Base/Environment.h"

#include <fmt/core.h>
#include <omp.h>

#include <array>
#include <cstdio>

namespace lockstep
{
Worker::Worker()
    : coreShare(OwnCores().count()),
      m_environmentThreads(IsSet("OMP_NUM_THREADS") ? static_cast<size_t>(omp_get_max_threads()) : 0)
{
}

size_t Worker::Threads() const
{
    if (const size_t chosen = chosenThreads)
        return chosen;
    return m_environmentThreads != 0 ? m_environmentThreads : coreShare.load();
}

std::wstring Worker::NewUid(std::wstring_view prefix)
{
    return std::wstring(prefix) + std::to_wstring(nextUid++);
}

Worker& CurrentWorker()
{
    static auto* const worker = new Worker; // Never destroyed: exit handlers log too.
    return *worker;
}

void Log(CNTK::TraceLevel level, std::string_view message)
{
    const Worker& worker = CurrentWorker();
    if (level > worker.traceLevel)
        return;
    constexpr std::array labels{"error", "warning", "info"};
    const std::string rank = worker.count > 1 ? fmt::format(" rank {}", worker.rank.load()) : "";
    std::fputs(fmt::format("lockstep{}: {}: {}\n", rank, labels.at(static_cast<size_t>(level)), message).c_str(),
               stderr);
}
} // namespace lockstep
