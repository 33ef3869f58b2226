// The subcommands `lockstep run`, `lockstep check` and `lockstep commit`. Each takes the words after its name, and
// returns the exit status.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
/// The hidden subcommand that acts as the `cntk` program. With `config=FILE`, each worker runs it.
constexpr const char* ConfigSubcommand = "cntk";

/// Rewrites a command line with `config=FILE` into one that runs `lockstep cntk` as the program. The keys in `known`
/// stay with the launcher, and all other settings become arguments for the config.
Words WithConfigAsProgram(const Words& arguments, const Words& known);

int RunCommand(const Words& arguments);
int CheckCommand(const Words& arguments);
int CommitCommand(const Words& arguments);
} // namespace lockstep::tools
