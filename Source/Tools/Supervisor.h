// Runs a job to its end. It must be called in a reaper.
#pragma once

#include "Tools/Launch.h"

namespace lockstep::tools
{
struct Outcome
{
    int status = 0;
    bool wasInterrupted = false;
    bool hasJoined = false; ///< Whether the program has joined the job.
};

/// Once `shouldStop` is true, the job is ended, and counts as a success.
Outcome RunOnce(const Launch& launch, const std::function<bool()>& shouldStop = {});

/// Returns the exit status of the last attempt.
int RunWithRestarts(Launch launch);
} // namespace lockstep::tools
