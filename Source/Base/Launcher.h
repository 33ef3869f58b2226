// What a worker says to `lockstep run`.
#pragma once

namespace lockstep
{
/// Without this the launcher warns that the program ran as unconnected copies. It goes to the pipe that
/// LOCKSTEP_LAUNCHER_PIPE names, since standard error may have been redirected.
void TellLauncherOfJoining();
} // namespace lockstep
