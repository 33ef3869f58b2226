// `lockstep worker`, which mpiexec and srun start in place of each worker. It does on the worker's host what the
// launcher does for children of its own, and reports to the launcher through standard error.
#pragma once

#include "Tools/Keys.h"

namespace lockstep::tools
{
constexpr const char* AgentSubcommand = "worker";
constexpr const char* GraceVariable = "LOCKSTEP_GRACE";

struct AgentReport
{
    enum class Kind : uint8_t
    {
        Started,   ///< `number` is the agent's process.
        Ended,     ///< `number` is the status of waitpid.
        WasStopped ///< The same, for a worker that had been told to end.
    };

    Kind kind;
    size_t rank;
    int number;
};

/// If the line ends in a report, takes that out of it.
std::optional<AgentReport> TakeReport(std::string& line);

Words AgentCommand(const Words& program);

/// `arguments` follow the subcommand.
int RunAgent(const Words& arguments);
} // namespace lockstep::tools
