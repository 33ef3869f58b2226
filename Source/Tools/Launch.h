// The description of a job to start, as the user gave it on the command line, and the functions that run it.
#pragma once

#include "Tools/Children.h"

#include <functional>

namespace lockstep::tools
{
struct Launch
{
    /// The program that starts the workers. With None, the launcher starts them itself.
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
    Seconds grace{5}; ///< How long workers get to exit before they are killed.

    /// Replaces `grace` after the launcher itself has got SIGTERM, because the workers may be saving a checkpoint.
    Seconds graceToSave{120};
    Environment environment;

    bool IsOnThisHost() const;

    /// Returns whether each worker is a direct child process of the launcher.
    bool HasChildPerWorker() const { return starter == Starter::None && backend != "serial"; }
};

/// Builds a launch from the command line. `workers` is the default number of workers. Unknown keys are ignored, so call
/// Keys::AllowOnly first.
Launch LaunchFrom(const Keys& keys, size_t workers);

/// Returns the child processes to start for one attempt: one for each worker, a single one for all serial workers, or
/// mpiexec or srun.
std::vector<Command> CommandsOf(const Launch& launch);

struct Outcome
{
    int status = 0;
    bool wasInterrupted = false; ///< Whether a signal, such as Ctrl-C, ended the job.
    bool hasJoined = false;      ///< Whether the program's workers connected to each other.
};

/// Runs the job once. `shouldStop` is polled, and if it returns true, the job is ended and counts as a success.
/// Call this and RunWithRestarts inside RunInReaper.
Outcome RunOnce(const Launch& launch, const std::function<bool()>& shouldStop = {});

/// Runs the job, and restarts it after a failure up to `launch.restarts` times. Returns the last exit status. A job
/// whose workers have saved their work after a signal has not failed, and is not restarted.
int RunWithRestarts(Launch launch);
} // namespace lockstep::tools
