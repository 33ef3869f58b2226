#include "Tools/PythonScript.h"

#include "Tools/Host.h"

#include <fmt/core.h>

namespace lockstep::tools
{
namespace
{
std::string Interpreter()
{
    return FromEnvironment("LOCKSTEP_PYTHON").value_or("python3");
}
} // namespace

Command PythonCommand(const std::string& script, const Words& arguments)
{
    Command command{.words = {Interpreter(), LibraryFolder() / "lockstep" / script}, .takesMessages = true};
    command.words.insert(command.words.end(), arguments.begin(), arguments.end());
    return command;
}

std::string AdviceOnPython(const std::string& package)
{
    return fmt::format(
        "this needs Python 3 with the package {}. Put python3 on the PATH, or name a Python in LOCKSTEP_PYTHON",
        package);
}

void ThrowPythonHasEnded(const std::string& package, int waitStatus)
{
    const int status = ExitStatusOf(waitStatus);
    if (status == 126 || status == 127)
        throw std::runtime_error(AdviceOnPython(package));
    throw std::runtime_error(
        fmt::format("the job cannot go on, because the Python that runs {} has ended with status {}", package, status));
}
} // namespace lockstep::tools
