#include "Tools/Launch.h"

#include "Tools/Host.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <algorithm>

namespace lockstep::tools
{
namespace
{
constexpr size_t MostWorkers = 65536;

// Host names end up on the command line of ssh, so they must not look like options or contain shell syntax.
bool IsHostName(const std::string& name)
{
    const auto isAllowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; };
    return !name.empty() && name.front() != '-' && std::ranges::all_of(name, isAllowed);
}

std::vector<Launch::Host> ParseHosts(const std::string& list)
{
    Words entries;
    boost::split(entries, list, boost::is_any_of(","));
    std::vector<Launch::Host> hosts;
    for (const std::string& entry : entries)
    {
        const size_t colon = entry.find(':');
        const std::string name = entry.substr(0, colon);
        const size_t workers = colon == std::string::npos ? 1 : WholeNumber(entry.substr(colon + 1)).value_or(0);
        if (!IsHostName(name) || workers == 0 || workers > MostWorkers)
            throw UsageError(
                fmt::format("hosts has '{}', but must list names with their workers, as in a:4,b:4", entry));
        if (const auto known = std::ranges::find(hosts, name, &Launch::Host::name); known != hosts.end())
            known->workers += workers;
        else
            hosts.push_back({name, workers});
    }
    return hosts;
}

std::string BackendFrom(const Keys& keys)
{
    const Words backends{"auto", "serial", "gloo", "nccl", "mpi"};
    if (keys.Text("backend") && keys.Text("comm"))
        throw UsageError("backend and comm mean the same: give one of them");
    if (const auto chosen = keys.Choice(keys.Text("comm") ? "comm" : "backend", backends))
        return *chosen;
    std::string inherited = FromEnvironment("LOCKSTEP_BACKEND").value_or("auto");
    RequireChoice("LOCKSTEP_BACKEND", inherited, backends);
    return inherited;
}

void PlaceOnHosts(Launch& launch, const Keys& keys)
{
    if (launch.backend == "serial")
        throw UsageError("serial workers share one process, so they need mode=sim");
    const bool isInSlurm = FromEnvironment("SLURM_JOB_ID").has_value();
    const std::string starter = keys.Choice("launcher", {"mpiexec", "srun"}).value_or(isInSlurm ? "srun" : "mpiexec");
    launch.starter = starter == "srun" ? Launch::Starter::Srun : Launch::Starter::Mpiexec;
    if (const std::optional<std::string> list = keys.Text("hosts"))
    {
        launch.hosts = ParseHosts(*list);
        // mpiexec puts rank 0 on the host where it runs, wherever that host is in the list.
        if (launch.starter == Launch::Starter::Mpiexec)
            std::ranges::stable_partition(launch.hosts, IsThisHost, &Launch::Host::name);
        size_t total = 0;
        for (const Launch::Host& host : launch.hosts)
            total += host.workers;
        if (keys.Text("workers") && launch.workers != total)
            throw UsageError(fmt::format("workers is {}, but the hosts have {}", launch.workers, total));
        launch.workers = total;
        return;
    }
    if (!isInSlurm || launch.starter != Launch::Starter::Srun)
        throw UsageError("mode=real needs hosts, as in hosts=a:4,b:4, except with srun in a Slurm job");
    if (keys.Text("workers"))
        return;
    launch.workers = WholeNumber(FromEnvironment("SLURM_NTASKS").value_or("")).value_or(0);
    if (launch.workers == 0)
        throw UsageError("the Slurm job has no task count: give sbatch --ntasks, or give workers=N");
}
} // namespace

bool Launch::IsOnThisHost() const
{
    return starter != Starter::Srun && std::ranges::all_of(hosts, IsThisHost, &Host::name);
}

Launch LaunchFrom(const Keys& keys, size_t workers)
{
    Launch launch;
    launch.backend = BackendFrom(keys);
    launch.workers = keys.Count("workers", 1, MostWorkers).value_or(workers);
    launch.restarts = keys.Count("restarts", 0, 1000000).value_or(0);
    launch.port = keys.Count("port", 1, 65535);
    launch.grace = Seconds(keys.Number("grace").value_or(launch.grace.count()));
    launch.graceToSave = Seconds(keys.Number("grace").value_or(launch.graceToSave.count()));
    if (keys.Number("timeout"))
        launch.environment["LOCKSTEP_TIMEOUT"] = keys.Text("timeout");

    if (keys.Choice("mode", {"sim", "real"}) == "real")
        PlaceOnHosts(launch, keys);
    else if (keys.Text("hosts") || keys.Text("launcher"))
        throw UsageError("mode=sim, the default, stays on this host: hosts and launcher need mode=real");
    else
    {
        launch.hosts = {{"localhost", launch.workers}};
        launch.starter = launch.backend == "mpi" ? Launch::Starter::Mpiexec : Launch::Starter::None;
    }

    launch.program = keys.Program();
    if (launch.program.empty())
        throw UsageError("there is no program: put it after --, as in: workers=2 -- ./train");
    return launch;
}
} // namespace lockstep::tools
