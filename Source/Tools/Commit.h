// `lockstep commit interface=manual`, which has the library check the functions, learners, sources and communicators
// that a program's author wrote. Execution/Vetting/Protocol.h describes the runs.
#pragma once

#include "Tools/Check.h"

namespace lockstep::tools
{
struct CommitOptions
{
    size_t steps;
    std::optional<double> tolerance; ///< For `lockstep check`.
    std::optional<Seconds> timeout;
    Words skipped;               ///< The classes whose faults are meant, or "check" for those of `lockstep check`.
    bool hasWorkerCount = false; ///< Whether the user has given `workers`, and so expects the program to join a job.
};

/// Prints a line for each finding, and returns the exit status. It must be called inside RunInReaper.
int Commit(const Launch& launch, const CommitOptions& options);
} // namespace lockstep::tools
