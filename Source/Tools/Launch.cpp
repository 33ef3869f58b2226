#include "Tools/Launch.h"

#include "Base/Elastic.h"
#include "BrainScript/Text/Words.h"
#include "Tools/Host.h"
#include "Tools/Parts.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace lockstep::tools
{
namespace
{
constexpr size_t MostWorkersOnRay = 1024;

bool IsOnRay(const Keys& keys)
{
    return keys.Text("comm") == "ray" || keys.Text("backend") == "ray";
}

std::string BackendFrom(const Keys& keys)
{
    const Words backends{"auto", "serial", "gloo", "nccl", "mpi"};
    if (keys.Text("backend") && keys.Text("comm"))
        throw UsageError("backend and comm mean the same: give one of them");
    if (const auto chosen =
            IsOnRay(keys) ? std::nullopt : keys.Choice(keys.Text("comm") ? "comm" : "backend", backends))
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
        const size_t total = WorkersOn(launch.hosts);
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

std::pair<size_t, size_t> ParseRange(const std::string& range)
{
    const size_t colon = range.find(':');
    const size_t fewest = WholeNumber(range.substr(0, colon)).value_or(0);
    const size_t most = WholeNumber(range.substr(colon + 1)).value_or(0);
    if (fewest == 0 || most < fewest || most > MostWorkers)
        throw UsageError(fmt::format("workers is '{}', but a range must be MIN:MAX, from 1 to {}", range, MostWorkers));
    return {fewest, most};
}

// The job may have from `fewest` to `launch.workers` workers.
void MakeElastic(Launch& launch, const Keys& keys, size_t fewest)
{
    if (const size_t parts = WholeNumber(FromEnvironment(VirtualWorkersVariable).value_or("")).value_or(0);
        parts != 0 && parts < launch.workers)
        throw UsageError(fmt::format("the job may grow to {} workers, but {} is only {}", launch.workers,
                                     VirtualWorkersVariable, parts));
    launch.elastic = {fewest, launch.workers, TimeFrom(keys, "hostTimeout", HostTimeoutVariable, DefaultHostTimeout),
                      TimeFrom(keys, "timeout", "LOCKSTEP_TIMEOUT", 30 * 60)};
    launch.environment[ElasticVariable] = "1";
    launch.environment.merge(ExportedVariables());
}

void PlaceOnHostsThatAreUp(Launch& launch, const Keys& keys, const std::string& range)
{
    const auto [fewest, most] = ParseRange(range);
    const std::optional<std::string> list = keys.Text("hosts");
    if (!list || keys.Choice("mode", {"sim", "real"}) == "sim")
        throw UsageError("workers=MIN:MAX needs hosts, as in hosts=a:4,b:4, and does not work with mode=sim");
    if (keys.Text("launcher"))
        throw UsageError("workers=MIN:MAX starts the workers through ssh, so it takes no launcher");
    if (launch.backend == "mpi" || launch.backend == "serial")
        throw UsageError(fmt::format("workers=MIN:MAX needs the back end auto, gloo or nccl, not {}", launch.backend));
    launch.hosts = ParseHosts(*list);
    launch.workers = std::min(most, WorkersOn(launch.hosts));
    if (launch.workers < fewest)
        throw UsageError(fmt::format("workers is {}, but the hosts have only {}", range, launch.workers));
    MakeElastic(launch, keys, fewest);
}

void PlaceOnRay(Launch& launch, const Keys& keys, std::pair<size_t, size_t> range)
{
    const auto [fewest, most] = range;
    if (keys.Choice("mode", {"sim", "real"}) == "sim")
        throw UsageError("mode=sim stays on this host: comm=ray needs mode=real");
    if (keys.Text("hosts") || keys.Text("launcher"))
        throw UsageError(
            "with comm=ray, Ray chooses the hosts and starts the workers: give workers=N, and neither hosts "
            "nor launcher");
    if (launch.backend == "mpi" || launch.backend == "serial")
        throw UsageError(
            fmt::format("comm=ray needs LOCKSTEP_BACKEND to be auto, gloo or nccl, not {}", launch.backend));
    if (most > MostWorkersOnRay)
        throw UsageError(fmt::format("comm=ray takes at most {} workers, not {}", MostWorkersOnRay, most));
    const std::string address = keys.Text("address").value_or(FromEnvironment("RAY_ADDRESS").value_or("auto"));
    if (address.starts_with("http://") || address.starts_with("https://"))
        throw UsageError(fmt::format("'{}' is the address of Ray's dashboard: give that of the cluster, as in "
                                     "address=head:6379",
                                     address));
    const size_t colon = address.rfind(':');
    if (address != "auto" && address != "local" &&
        (colon == 0 || colon == std::string::npos || WholeNumber(address.substr(colon + 1)).value_or(65536) > 65535))
        throw UsageError(fmt::format("Ray's address is '{}', but must be HOST:PORT, ray://HOST:PORT, auto or local{}",
                                     address, brainscript::DidYouMean(address, Words{"auto", "local"})));
    const size_t cpus = keys.Count("cpus", 1, 4096).value_or(1);
    launch.ray = {address, cpus, keys.Count("gpus", 0, 1)};
    launch.hosts.assign(most, {"(not yet placed)", 1});
    launch.workers = most;
    MakeElastic(launch, keys, fewest);
    // Ray grants a number of cores, and not particular ones.
    launch.environment.try_emplace("OMP_NUM_THREADS", std::to_string(cpus));
}
} // namespace

bool IsHostName(const std::string& name)
{
    const auto isAllowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; };
    return !name.empty() && name.front() != '-' && std::ranges::all_of(name, isAllowed);
}

Seconds TimeFrom(const Keys& keys, const std::string& key, const char* variable, double fallback)
{
    const std::optional<std::string> text = keys.Text(key) ? keys.Text(key) : FromEnvironment(variable);
    const double seconds = text ? brainscript::Parsed<double>(*text).value_or(0) : fallback;
    if (!std::isfinite(seconds) || seconds <= 0)
        throw UsageError(fmt::format("{} is '{}', but must be a number of seconds above 0",
                                     keys.Text(key) ? key : variable, text.value_or("")));
    return Seconds(seconds);
}

std::vector<Launch::Host> ParseHosts(const std::string& list, const char* key, const char* example)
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
                fmt::format("{} has '{}', but must list names with their workers, as in {}", key, entry, example));
        if (const auto known = std::ranges::find(hosts, name, &Launch::Host::name); known != hosts.end())
            known->workers += workers;
        else
            hosts.push_back({name, workers});
    }
    return hosts;
}

size_t WorkersOn(const std::vector<Launch::Host>& hosts)
{
    size_t total = 0;
    for (const Launch::Host& host : hosts)
        total += host.workers;
    return total;
}

bool Launch::IsOnThisHost() const
{
    return starter != Starter::Srun && std::ranges::all_of(hosts, IsThisHost, &Host::name);
}

Launch CommonLaunchFrom(const Keys& keys)
{
    Launch launch;
    launch.restarts = keys.Count("restarts", 0, 1000000).value_or(0);
    launch.port = keys.Count("port", 1, 65535);
    launch.grace = Seconds(keys.Number("grace").value_or(launch.grace.count()));
    launch.graceToSave = Seconds(keys.Number("grace").value_or(launch.graceToSave.count()));
    if (keys.Number("timeout"))
        launch.environment["LOCKSTEP_TIMEOUT"] = keys.Text("timeout");
    return launch;
}

Launch LaunchFrom(const Keys& keys, size_t workers)
{
    Launch launch = CommonLaunchFrom(keys);
    launch.backend = BackendFrom(keys);
    const std::string count = keys.Text("workers").value_or("");
    const bool isRange = count.find(':') != std::string::npos;
    if (!isRange)
        launch.workers = keys.Count("workers", 1, MostWorkers).value_or(workers);

    if (IsOnRay(keys))
        PlaceOnRay(launch, keys, isRange ? ParseRange(count) : std::pair(launch.workers, launch.workers));
    else if (isRange)
        PlaceOnHostsThatAreUp(launch, keys, count);
    else if (keys.Text("hostTimeout"))
        throw UsageError("hostTimeout needs a range of workers, as in workers=2:8");
    else if (keys.Choice("mode", {"sim", "real"}) == "real")
        PlaceOnHosts(launch, keys);
    else if (keys.Text("hosts") || keys.Text("launcher"))
        throw UsageError("mode=sim, the default, stays on this host: hosts and launcher need mode=real");
    else
    {
        launch.hosts = {{"localhost", launch.workers}};
        launch.starter = JoinsOverMpi(launch.backend) ? Launch::Starter::Mpiexec : Launch::Starter::None;
    }

    if (launch.elastic || launch.backend == "gloo")
        RequirePart("Gloo", IsOnRay(keys) ? "comm=ray" : launch.elastic ? "workers=MIN:MAX" : "the back end gloo");

    launch.program = keys.Program();
    if (launch.program.empty())
        throw UsageError("there is no program: put it after --, as in: workers=2 -- ./train");
    return launch;
}
} // namespace lockstep::tools
