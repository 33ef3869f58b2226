// `lockstep check`, which tests whether a program trains the same model with several workers as with one.
#pragma once

#include "Tools/Comparison.h"
#include "Tools/Launch.h"

namespace lockstep::tools
{
struct CheckOptions
{
    std::optional<size_t> steps;
    std::optional<double> tolerance;
    std::optional<Seconds> patience{}; ///< A run that makes no step for this long is ended, and counts as failed.
};

/// Ends a check early, because a run has failed or has been interrupted. A run that has stalled has the status 0.
struct RunFailed : std::exception
{
    explicit RunFailed(const Outcome& ofRun) : outcome(ofRun) {}
    Outcome outcome;
};

/// Works like Check, but returns the result instead of printing it, and may throw RunFailed.
CheckResult CompareWorkerCounts(const Launch& launch, const CheckOptions& options);

/// Runs the program with one worker and with several, each time in a scratch copy of the current folder, prints
/// the result of the comparison, and returns the exit status. It must be called inside RunInReaper.
int Check(const Launch& launch, const CheckOptions& options);
} // namespace lockstep::tools
