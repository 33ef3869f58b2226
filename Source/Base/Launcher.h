// The message that a worker sends to `lockstep run`.
#pragma once

namespace lockstep
{
/// Tells `lockstep run` that the workers have joined a job. Otherwise it warns that the program ran as unconnected
/// copies. The message goes to the pipe that LOCKSTEP_LAUNCHER_PIPE names, because standard error may have been
/// redirected.
void TellLauncherOfJoining();
} // namespace lockstep
