// What the user asks to be started.
#pragma once

#include "Tools/Children.h"

namespace lockstep::tools
{
struct Launch
{
    enum class Starter : uint8_t
    {
        None,
        Mpiexec,
        Srun,
    };

    struct Host
    {
        std::string name;
        size_t workers;
    };

    Words program;
    std::string backend;
    size_t workers = 1;
    Starter starter = Starter::None;
    std::vector<Host> hosts; // Empty if Slurm places the workers.
    std::optional<size_t> port;
    size_t restarts = 0;
    Seconds grace{5};
    Environment environment;

    bool IsOnThisHost() const;

    /// Whether each worker is a child of the launcher's.
    bool HasChildPerWorker() const { return starter == Starter::None && backend != "serial"; }
};

/// `workers` is the count if no key gives one. The caller has refused the keys that it does not want.
Launch LaunchFrom(const Keys& keys, size_t workers);

/// The children that make up one attempt: a worker each, one process for all, or mpiexec or srun.
std::vector<Command> CommandsOf(const Launch& launch);
} // namespace lockstep::tools
