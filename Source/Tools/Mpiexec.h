// The command line of mpiexec, which differs between Open MPI and MPICH.
#pragma once

#include "Tools/Launch.h"

namespace lockstep::tools
{
/// Returns the mpiexec of the MPI that Lockstep was built with, unless the PATH has a site's script of that name.
std::string MpiexecProgram();

/// Sets the words of `command` to mpiexec and its options. The command must already have the job's environment.
void AddMpiexec(Command& command, const Launch& launch);
} // namespace lockstep::tools
