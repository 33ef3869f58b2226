// The Python scripts through which the launcher talks to Ray and to Globus Compute, which have no other clients.
#pragma once

#include "Tools/Children.h"

namespace lockstep::tools
{
/// Returns the command that runs one of the installed scripts. Its standard input takes messages.
Command PythonCommand(const std::string& script, const Words& arguments);

/// Returns what to tell a user whose Python cannot be run. `package` is what the script imports.
std::string AdviceOnPython(const std::string& package);

/// Throws the error for a script that has ended with `waitStatus` before its time. `package` is what it imports.
[[noreturn]] void ThrowPythonHasEnded(const std::string& package, int waitStatus);
} // namespace lockstep::tools
