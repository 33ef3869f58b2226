#include "Tools/Jobs.h"

#include "BrainScript/Text/Words.h"
#include "Tools/Check.h"
#include "Tools/Elastic.h"
#include "Tools/Globus.h"
#include "Tools/Launch.h"
#include "Tools/Sites.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

namespace lockstep::tools
{
namespace
{
constexpr const char* RunHelp = R"(Start a program as a job of several workers
Usage: lockstep run [mode=sim] [backend=auto] [workers=1] -- PROGRAM ARGS
       lockstep run mode=real [comm=auto] hosts=a:4,b:4 -- PROGRAM ARGS
       lockstep run workers=MIN:MAX hosts=a:4,b:4 -- PROGRAM ARGS
       lockstep run mode=real comm=ray workers=N [address=auto] -- PROGRAM ARGS
       lockstep run mode=real comm=grpc listen=HOST:PORT workers=N
       lockstep run mode=real comm=grpc join=HOST:PORT invite=FILE -- PROGRAM ARGS
       lockstep run mode=real comm=globus endpoints=ID:4,ID:4 [listen=HOST:PORT] -- PROGRAM ARGS
       lockstep run [KEYS] config=FILE [name=value ...]

Keys, as key=value or --key value:
  config       a config of CNTK's, in place of a program; other keys, and all after --, override its settings
  mode         sim, on this host; or real, through mpiexec or srun
  backend      auto, serial, gloo, nccl, mpi, grpc, ray or globus; comm is another name for it
  workers      how many; with hosts, their sum; with MIN:MAX, as many as the hosts that are up have
  hosts        names with their workers; not needed in a Slurm job
  launcher     mpiexec or srun; the default is srun in a Slurm job
  port         where rank 0 listens while the workers join; the default is a free one
  restarts     how often to start a failed job again; the default is 0
  timeout      seconds that a worker waits for the others; the default is 1800
  grace        seconds that workers get to end before they are killed; the default is 5, or 120 after SIGTERM
  hostTimeout  with MIN:MAX, gRPC or Ray, seconds of silence after which a host is lost; the default is 30

With comm=grpc:
  listen       the coordinator's HOST:PORT; its workers are those of all sites together
  sites        how many sites there are, or their names, as in a,b; the default is one for each worker
  invitations  the folder into which the coordinator writes an invitation for each site; the default is invitations
  data         own, to read all of the sites' files if they differ; or same, to refuse that; the default is own
  join         where a site reaches the coordinator; its workers are the site's own, by default 1
  invite       the site's invitation
  certificate  your own certificate, in place of invitations; key and authority name the other two PEM files

With comm=ray:
  address      the cluster's HOST:PORT; the default is RAY_ADDRESS, or else the cluster that runs on this host
  cpus         the cores to reserve for each worker; the default is 1
  gpus         the GPUs to reserve for each worker, 0 or 1; the default is 1 if the cluster has any

With comm=globus, which also takes data:
  endpoints    the ids of Globus Compute endpoints, with their workers
  listen       the coordinator's HOST:PORT; the default is a free port on every interface
  address      where the sites reach the coordinator, if that is another HOST:PORT
  folder       the working folder at the sites; the default is the path of the current one
)";

constexpr const char* CheckHelp = R"(Run a program with one worker and with several, and compare gradients and weights
Usage: lockstep check [workers=2] -- PROGRAM ARGS
       lockstep check [workers=2] config=FILE [name=value ...]

Where the program can train with virtual workers, the two runs must be equal bit for bit, to their end. Otherwise they
are compared with tolerances. Each run takes place in a scratch copy of the current folder.

Keys, as key=value or --key value:
  config     a config of CNTK's, in place of a program; its train commands start afresh
  workers    how many to compare with one
  backend    auto, serial, gloo, nccl or mpi
  steps      how many to compare before the program is ended; the default is all, or with tolerances at most 100
  tolerance  asks for tolerances: the largest relative difference, by default 1e-4 in gradients and 1e-3 in weights
  timeout    seconds that a worker waits for the others; the default is 1800
)";

int PrintHelp(const char* text)
{
    std::cout << text;
    return 0;
}

// Returns the value of comm or backend, or an empty string.
std::string CommIn(const Words& arguments)
{
    const auto separator = std::ranges::find(arguments, "--");
    for (auto word = arguments.begin(); word < separator; ++word)
        for (const std::string key : {"comm", "backend"})
        {
            if (word->starts_with(key + '=') || word->starts_with("--" + key + '='))
                return word->substr(word->find('=') + 1);
            if (*word == "--" + key && word + 1 != separator)
                return word[1];
        }
    return "";
}
} // namespace

Words WithConfigAsProgram(const Words& arguments, const Words& known)
{
    Words keys;
    Words files;
    Words overrides;
    const auto separator = std::ranges::find(arguments, "--");
    for (auto word = arguments.begin(); word < separator; ++word)
    {
        const bool isOption = word->starts_with("--");
        std::string setting = word->substr(isOption ? 2 : 0);
        if (isOption && setting.find('=') == std::string::npos && setting != "help" && word + 1 != separator)
            setting += "=" + *++word;
        const std::string key = setting.substr(0, setting.find('='));
        if (setting.starts_with("config="))
            files.push_back("configFile" + setting.substr(key.size()));
        else if (isOption || key == "-h" || std::ranges::count(known, key) != 0)
            keys.push_back(isOption ? "--" + setting : setting);
        else
            overrides.push_back(setting);
    }
    if (files.empty())
        return arguments;
    for (const std::string& setting : overrides)
    {
        const std::string key = setting.substr(0, setting.find('='));
        const std::optional<std::string> near = brainscript::Nearest(key, known);
        if (near && key == brainscript::Lowercase(key) && key.size() <= near->size() + 1)
            std::cerr << "lockstep: warning: '" << key << "' goes to the config: did you mean '" << *near << "'?\n";
    }
    keys.insert(keys.end(), {"--", std::filesystem::read_symlink("/proc/self/exe"), ConfigSubcommand});
    keys.insert(keys.end(), files.begin(), files.end());
    keys.insert(keys.end(), overrides.begin(), overrides.end());
    keys.insert(keys.end(), separator + (separator == arguments.end() ? 0 : 1), arguments.end());
    return keys;
}

int RunCommand(const Words& arguments)
{
    // These keys are the launcher's only with their comm, so that a config can have settings of the same names.
    const std::vector<std::pair<std::string, Words>> keysOfComm{
        {"grpc", SiteKeys}, {"ray", {"address", "cpus", "gpus"}}, {"globus", GlobusKeys}};
    const std::string comm = CommIn(arguments);
    Words known{"mode", "backend",  "comm",    "workers", "hosts",       "launcher",
                "port", "restarts", "timeout", "grace",   "hostTimeout", "config"};
    for (const auto& [owner, names] : keysOfComm)
        if (owner == comm)
            known.insert(known.end(), names.begin(), names.end());
    const Keys keys(WithConfigAsProgram(arguments, known));
    if (keys.WantsHelp())
        return PrintHelp(RunHelp);
    keys.Choice(keys.Text("comm") ? "comm" : "backend",
                {"auto", "serial", "gloo", "nccl", "mpi", "grpc", "ray", "globus"});
    std::map<std::string, Words> ownersOfForeignKey;
    for (const auto& [owner, names] : keysOfComm)
        for (const std::string& name : names)
            if (keys.Text(name) && std::ranges::count(known, name) == 0)
                ownersOfForeignKey[name].push_back("comm=" + owner);
    if (const auto foreign = ownersOfForeignKey.begin(); foreign != ownersOfForeignKey.end())
        throw UsageError(fmt::format("{} needs {}", foreign->first, fmt::join(foreign->second, " or ")));
    keys.AllowOnly(known);
    if (comm == "grpc")
        return RunOverGrpc(keys);
    if (comm == "globus")
        return RunOnGlobus(keys);
    const Launch launch = LaunchFrom(keys, 1);
    return RunInReaper([&] {
        return launch.elastic ? RunElastic(launch, *launch.elastic)
                              : RunWithRestarts(launch, [](const Launch& attempt) { return RunOnce(attempt); });
    });
}

int CheckCommand(const Words& arguments)
{
    const Words known{"workers", "backend", "steps", "tolerance", "timeout", "mode", "config"};
    const Keys keys(WithConfigAsProgram(arguments, known));
    if (keys.WantsHelp())
        return PrintHelp(CheckHelp);
    keys.AllowOnly(known);
    keys.Choice("mode", {"sim"});
    keys.Choice("backend", {"auto", "serial", "gloo", "nccl", "mpi"});
    keys.Count("workers", 1, MostWorkers);
    const CheckOptions options{keys.Count("steps", 1, 1000000000), keys.Number("tolerance")};
    const Launch launch = LaunchFrom(keys, 2);
    return RunInReaper([&] { return Check(launch, options); });
}
} // namespace lockstep::tools
