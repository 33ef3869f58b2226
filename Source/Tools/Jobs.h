// The subcommands that start programs. Each takes the words after its name, and returns the exit status.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
/// The `cntk` program, which the workers of a config run.
constexpr const char* ConfigSubcommand = "cntk";

int RunCommand(const Words& arguments);
int CheckCommand(const Words& arguments);
} // namespace lockstep::tools
