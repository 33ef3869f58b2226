// The agent (`lockstep worker`), which mpiexec or srun starts in place of each worker. The agent starts the real
// worker, pins it to its cores, tags its error output and forwards signals to it, as the launcher does for workers that
// it starts directly. It reports to the launcher through standard error.
#pragma once

#include "Tools/Keys.h"

#include <cstdint>

namespace lockstep::tools
{
constexpr const char* AgentSubcommand = "worker";

/// Passes the launcher's grace period, in seconds, to the agents.
constexpr const char* GraceVariable = "LOCKSTEP_GRACE";

struct AgentReport
{
    enum class Kind : uint8_t
    {
        Started,   ///< The worker has started. `number` is the agent's process id.
        Ended,     ///< The worker has ended by itself. `number` is the status from waitpid.
        WasStopped ///< Like Ended, but the worker had been told to end.
    };

    Kind kind;
    size_t rank;
    int number;
};

/// If `line` ends in an agent's report, this removes the report from the line and returns it.
std::optional<AgentReport> TakeReport(std::string& line);

/// Returns the command line that runs `program` under an agent.
Words AgentCommand(const Words& program);

/// Runs the agent, and returns its worker's exit status. `arguments` are the words after the subcommand.
int RunAgent(const Words& arguments);
} // namespace lockstep::tools
