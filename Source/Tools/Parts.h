// Telling the user which optional parts this build has.
#pragma once

#include <string>
#include <string_view>

namespace lockstep::tools
{
/// Throws a UsageError if the Build::Part `name` was left out. `user` is what needs it, such as "the back end gloo".
void RequirePart(std::string_view name, std::string_view user);

/// Returns whether workers with this back end can find each other only through MPI.
bool JoinsOverMpi(std::string_view backend);

/// Returns what `lockstep --version` prints, without the last newline.
std::string VersionText(std::string_view mpiexec);
} // namespace lockstep::tools
