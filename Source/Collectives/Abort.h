// Aborting a job that cannot continue, like MPI_Abort.
#pragma once

#include <exception>

namespace lockstep
{
/// Logs `failure`, writes out the profile and exits with status 1. In an MPI job, this ends the other ranks too.
[[noreturn]] void AbortJob(const std::exception_ptr& failure);

/// Installs a std::terminate handler that calls AbortJob, so that an uncaught exception ends the whole job.
void AbortJobOnTerminate();
} // namespace lockstep
