// Running a job until it ends, stopping all workers when one fails, and restarting it. Call these inside RunInReaper.
#pragma once

#include "Tools/Launch.h"

namespace lockstep::tools
{
struct Outcome
{
    int status = 0;
    bool wasInterrupted = false; ///< Whether a signal, such as Ctrl-C, ended the job.
    bool hasJoined = false;      ///< Whether the program's workers connected to each other.
};

/// Runs the job once. `shouldStop` is polled, and if it returns true, the job is ended and counts as a success.
Outcome RunOnce(const Launch& launch, const std::function<bool()>& shouldStop = {});

/// Runs the job, and restarts it after a failure up to `launch.restarts` times. Returns the last exit status.
int RunWithRestarts(Launch launch);
} // namespace lockstep::tools
