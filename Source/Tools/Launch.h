// The description of a job to start, as the user gave it on the command line, and the functions that run it.
#pragma once

#include "Tools/Children.h"

#include <functional>

namespace lockstep::tools
{
constexpr size_t MostWorkers = 65536;

/// The variable that makes training exact, which means that it gives the same bits at any number of workers.
constexpr const char* VirtualWorkersVariable = "LOCKSTEP_VIRTUAL_WORKERS";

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
        std::optional<std::string> gpus{}; ///< The GPUs that a scheduler has granted there, as in "2,5".
    };

    /// The settings of `comm=ray`. Such a job is elastic, and its hosts are slots for one worker each.
    struct Ray
    {
        std::string address;
        size_t cpus;
        std::optional<size_t> gpus; ///< If it is missing, each worker gets one if the cluster has any.
    };

    /// The settings of an elastic job, which runs on those of its hosts that are available.
    struct Elastic
    {
        size_t fewestWorkers;
        size_t mostWorkers;
        Seconds hostTimeout; ///< How long a host may be silent before it counts as lost.
        Seconds timeout;     ///< How long the job waits for enough hosts.
    };

    Words program;
    std::string backend;
    size_t workers = 1;
    Starter starter = Starter::None;
    std::vector<Host> hosts; // Empty if Slurm places the workers.
    std::optional<Elastic> elastic;
    std::optional<Ray> ray;
    std::optional<size_t> port;
    size_t restarts = 0;
    Seconds grace{5}; ///< How long workers get to exit before they are killed.

    /// Replaces `grace` after the launcher itself has got SIGTERM, because the workers may be saving a checkpoint.
    Seconds graceToSave{120};
    Environment environment;

    bool IsOnThisHost() const;

    /// Returns whether each worker is a process that the launcher watches by itself, without mpiexec or srun.
    bool HasChildPerWorker() const { return starter == Starter::None && backend != "serial"; }
};

size_t WorkersOn(const std::vector<Launch::Host>& hosts);

/// Parses the list `name:workers,...` of a key, and adds up the workers of a name that is repeated. The error shows
/// `example`.
std::vector<Launch::Host> ParseHosts(const std::string& list, const char* key = "hosts",
                                     const char* example = "a:4,b:4");

/// Returns whether `name` is safe on the command line of ssh or in a file's name: it does not look like an option, and
/// has no shell syntax.
bool IsHostName(const std::string& name);

/// Returns the seconds that a key gives, or else a variable, or else `fallback`.
Seconds TimeFrom(const Keys& keys, const std::string& key, const char* variable, double fallback);

/// Reads only the keys that do not depend on where the workers run: restarts, port, grace and timeout.
Launch CommonLaunchFrom(const Keys& keys);

/// Builds a launch from the command line. `workers` is the default number of workers. Unknown keys are ignored, so call
/// Keys::AllowOnly first.
Launch LaunchFrom(const Keys& keys, size_t workers);

/// Returns the child processes to start for one attempt: one for each worker, a single one for all serial workers, or
/// mpiexec or srun.
std::vector<Command> CommandsOf(const Launch& launch);

/// Returns the variables of this process that workers on other hosts inherit.
Environment ExportedVariables();

struct Outcome
{
    int status = 0;
    bool wasInterrupted = false; ///< Whether a signal, such as Ctrl-C, ended the job.
    bool hasJoined = false;      ///< Whether the program's workers connected to each other.
    bool isResizing = false;     ///< Whether the attempt has ended only because the job's hosts have changed.
};

/// The caller's part in the supervision of an attempt. Any function may be missing.
struct Supervision
{
    /// It is called with each line of the job's standard error.
    std::function<void(const std::string&)> onLine{};

    /// It is called regularly, until a worker fails or the workers are told to stop.
    std::function<void()> whileRunning{};

    /// It is polled, and if it returns true, the job is ended and counts as a success.
    std::function<bool()> shouldStop{};

    /// It is called when the workers have ended without finishing, with whether they have all saved their work. If it
    /// returns true, neither a failure nor a pre-emption is reported.
    std::function<bool(bool hasSaved)> isResizing{};
};

/// Watches the processes of CommandsOf(launch) until they have ended, and ends all of them if one fails.
Outcome Supervise(const Launch& launch, Processes& processes, const Supervision& supervision);

/// Starts the job on the hosts of `launch`, and supervises it. Call this inside RunInReaper.
Outcome RunOnce(const Launch& launch, const Supervision& supervision = {});

/// Makes attempts with `runOnce` until one ends the job, and returns its exit status. A job is restarted after a
/// failure up to `launch.restarts` times, and any number of times to resize it. A job whose workers have saved their
/// work after a signal has not failed, and is not restarted.
int RunWithRestarts(Launch launch, const std::function<Outcome(const Launch&)>& runOnce);
} // namespace lockstep::tools
