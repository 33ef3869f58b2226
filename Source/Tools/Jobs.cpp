#include "Tools/Jobs.h"

#include "Tools/Check.h"
#include "Tools/Supervisor.h"

#include <iostream>

namespace lockstep::tools
{
namespace
{
constexpr const char* RunHelp = R"(Start a program as a job of several workers
Usage: lockstep run [mode=sim] [backend=auto] [workers=1] -- PROGRAM ARGS
       lockstep run mode=real [comm=auto] hosts=a:4,b:4 -- PROGRAM ARGS

Keys, as key=value or --key value:
  mode       sim, on this host; or real, through mpiexec or srun
  backend    auto, serial, gloo, nccl or mpi; comm is another name for it
  workers    how many; with hosts, their sum
  hosts      names with their workers; not needed in a Slurm job
  launcher   mpiexec or srun; the default is srun in a Slurm job
  port       where rank 0 listens while the workers join; the default is a free one
  restarts   how often to start a failed job again; the default is 0
  timeout    seconds that a worker waits for the others; the default is 1800
  grace      seconds that workers get to end before they are killed; the default is 5
)";

constexpr const char* CheckHelp = R"(Run a program with one worker and with several, and compare gradients and weights
Usage: lockstep check [workers=2] -- PROGRAM ARGS

Keys, as key=value or --key value:
  workers    how many to compare with one
  backend    auto, serial, gloo, nccl or mpi
  steps      how many to compare before the program is ended; the default is 100, or as many as fill 1 GiB a run
  tolerance  the largest relative difference; the default is 1e-4 for gradients and 1e-3 for weights
  timeout    seconds that a worker waits for the others; the default is 1800
)";

int PrintHelp(const char* text)
{
    std::cout << text;
    return 0;
}
} // namespace

int RunCommand(const Words& arguments)
{
    const Keys keys(arguments);
    if (keys.WantsHelp())
        return PrintHelp(RunHelp);
    keys.AllowOnly({"mode", "backend", "comm", "workers", "hosts", "launcher", "port", "restarts", "timeout", "grace"});
    const Launch launch = LaunchFrom(keys, 1);
    return RunGuarded([&] { return RunWithRestarts(launch); });
}

int CheckCommand(const Words& arguments)
{
    const Keys keys(arguments);
    if (keys.WantsHelp())
        return PrintHelp(CheckHelp);
    keys.AllowOnly({"workers", "backend", "steps", "tolerance", "timeout", "mode"});
    keys.Choice("mode", {"sim"});
    const CheckOptions options{keys.Count("steps", 1, 1000000000), keys.Number("tolerance")};
    const Launch launch = LaunchFrom(keys, 2);
    return RunGuarded([&] { return Check(launch, options); });
}
} // namespace lockstep::tools
