// Building the command lines and environments for a launch. They are passed to exec directly, never to a shell.
#include "Tools/Agent.h"
#include "Tools/Build.h"
#include "Tools/Host.h"
#include "Tools/Launch.h"
#include "Tools/Mpiexec.h"
#include "Tools/Parts.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace lockstep::tools
{
namespace
{
// Returns the value for MASTER_ADDR, or nullopt if the workers should take it from Slurm's node list.
std::optional<std::string> AddressOfRankZero(const Launch& launch)
{
    if (launch.hosts.empty())
        return FromEnvironment("SLURM_JOB_NUM_NODES") == "1" ? std::optional<std::string>("127.0.0.1") : std::nullopt;
    if (launch.hosts.size() == 1 || launch.IsOnThisHost())
        return "127.0.0.1";
    const std::string& first = launch.hosts.front().name;
    return first == "localhost" || first == "127.0.0.1" ? OwnHostName() : first;
}

Environment JobEnvironment(const Launch& launch)
{
    Environment environment = launch.environment;
    // Remove the variables of any outer launcher, because the workers would use them instead of ours.
    for (const char* name :
         {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE",
          "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
          "PMIX_RANK", "PMI_RANK", "PMI_SIZE", "PMI_FD", "PMI_PORT", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"})
        environment[name] = std::nullopt;
    environment["LOCKSTEP_LAUNCHED"] = "1";
    environment["LOCKSTEP_BACKEND"] = launch.backend;
    if (launch.backend == "serial")
        return environment;
    environment["MASTER_ADDR"] = AddressOfRankZero(launch);
    environment["MASTER_PORT"] = std::to_string(launch.port ? *launch.port : FreePort());
    if (environment["MASTER_ADDR"] == "127.0.0.1")
        environment["NCCL_SOCKET_IFNAME"] = "=lo"; // For NCCL, "=" asks for an exact name rather than a prefix.
    return environment;
}

std::vector<Command> WorkerCommands(const Launch& launch)
{
    Command worker{launch.program, JobEnvironment(launch)};
    worker.environment["WORLD_SIZE"] = std::to_string(launch.workers);
    if (!launch.HasChildPerWorker())
        return {worker};
    const std::vector<size_t> cores = UsableCores();
    std::vector<Command> commands;
    for (const Launch::Host& host : launch.hosts)
        for (size_t localRank = 0; localRank < host.workers; ++localRank)
        {
            worker.environment["RANK"] = std::to_string(commands.size());
            worker.environment["LOCAL_RANK"] = std::to_string(localRank);
            worker.environment["LOCAL_WORLD_SIZE"] = std::to_string(host.workers);
            if (host.gpus)
                worker.environment["CUDA_VISIBLE_DEVICES"] = host.gpus;
            worker.cores = ShareOfCores(cores, localRank, host.workers);
            worker.readsInput = commands.empty();
            commands.push_back(worker);
        }
    return commands;
}

void AddSrun(Command& command, const Launch& launch)
{
    // Without --disable-status, srun keeps the first Ctrl-C to itself.
    command.words = {"srun", fmt::format("--ntasks={}", launch.workers), "--kill-on-bad-exit=1", "--disable-status",
                     "--export=ALL"};
    if (JoinsOverMpi(launch.backend) && !FromEnvironment("SLURM_MPI_TYPE"))
        command.words.emplace_back(ThisBuild().hasOpenMpi ? "--mpi=pmix" : "--mpi=pmi2");
    Words hostOfRank;
    for (const Launch::Host& host : launch.hosts)
        hostOfRank.insert(hostOfRank.end(), host.workers, host.name == "localhost" ? OwnHostName() : host.name);
    if (!hostOfRank.empty())
        command.words.insert(command.words.end(),
                             {"--distribution=arbitrary", fmt::format("--nodelist={}", fmt::join(hostOfRank, ","))});
}
} // namespace

Environment ExportedVariables()
{
    Environment exported;
    for (char** entry = environ; *entry; ++entry)
    {
        const std::string setting = *entry;
        const std::array starts{"LOCKSTEP_", "NCCL_", "GLOO_", "OMP_", "PATH=", "LD_LIBRARY_PATH="};
        if (std::ranges::any_of(starts, [&](const char* start) { return setting.starts_with(start); }))
            exported[setting.substr(0, setting.find('='))] = setting.substr(setting.find('=') + 1);
    }
    return exported;
}

std::vector<Command> CommandsOf(const Launch& launch)
{
    if (launch.starter == Launch::Starter::None)
        return WorkerCommands(launch);
    Command starter{.words = {}, .environment = JobEnvironment(launch), .signalIfOrphaned = SIGTERM};
    starter.environment[GraceVariable] = std::to_string(static_cast<size_t>(std::min(launch.graceToSave.count(), 1e9)));
    (launch.starter == Launch::Starter::Srun ? AddSrun : AddMpiexec)(starter, launch);
    const Words agent = AgentCommand(launch.program);
    starter.words.insert(starter.words.end(), agent.begin(), agent.end());
    return {starter};
}
} // namespace lockstep::tools
