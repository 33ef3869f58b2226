// The `cntk` program, for every worker of a job.
#pragma once

#include <string>
#include <vector>

namespace lockstep::brainscript
{
/// Prints what goes wrong, and returns the exit status.
int RunProgram(const std::vector<std::string>& arguments);
} // namespace lockstep::brainscript
