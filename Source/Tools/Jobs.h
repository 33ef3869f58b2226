// The subcommands `lockstep run` and `lockstep check`. Each takes the words after its name, and returns the exit
// status.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
/// The hidden subcommand that acts as the `cntk` program. With `config=FILE`, each worker runs it.
constexpr const char* ConfigSubcommand = "cntk";

int RunCommand(const Words& arguments);
int CheckCommand(const Words& arguments);
} // namespace lockstep::tools
