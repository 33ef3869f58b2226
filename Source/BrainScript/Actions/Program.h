// The `cntk` program, for every worker of a job.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::brainscript
{
/// Prints what goes wrong, and returns the exit status. With a `scratch` folder it only rehearses the train commands:
/// they start afresh, and write nowhere else.
int RunProgram(const std::vector<std::string>& arguments,
               const std::optional<std::filesystem::path>& scratch = std::nullopt);
} // namespace lockstep::brainscript
