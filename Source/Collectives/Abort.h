// Ending a job that cannot go on.
#pragma once

#include <exception>

namespace lockstep
{
/// Logs the failure and exits with status 1, taking an MPI job's other ranks along.
[[noreturn]] void AbortJob(const std::exception_ptr& failure);

/// From now on an exception that is not caught does that.
void AbortJobOnTerminate();
} // namespace lockstep
