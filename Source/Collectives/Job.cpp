#include "Collectives/Job.h"
#include "Collectives/BootId.h"

#include "Base/Cores.h"
#include "Base/CpuQuota.h"
#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Launch.h"
#include "Base/Worker.h"
#include "Collectives/Abort.h"
#include "Collectives/BackendChoice.h"
#include "Collectives/Gloo/GlooLink.h"
#include "Collectives/Gpu/GpuCollectives.h"
#include "Collectives/Grpc/GrpcLink.h"
#include "Collectives/Mpi/MpiLifetime.h"
#include "Collectives/Mpi/MpiLink.h"
#include "Collectives/Serial/SerialScheduler.h"
#include "Collectives/SharedMemory/Setup.h"
#include "Collectives/SharedProfile.h"
#include "Tensor/Gpu.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <map>

namespace lockstep
{
namespace
{
thread_local Job* AdoptedJob = nullptr; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

// The process's job, or null until it has joined one with other processes. The job is never freed, because MPI may be
// finalized after static objects have been destroyed.
std::atomic<Job*>& ConnectedJob()
{
    static std::atomic<Job*> job;
    return job;
}

bool HasFailed()
{
    const Job* job = ConnectedJob();
    return !job || job->collectives->HasFailed() || job->network->HasLinkFailed() ||
           HaveGpuCollectivesFailed(*job->collectives);
}

// The profile belongs to the process's own job, so a serial worker leaves it alone.
void CollectProcessProfile()
{
    if (!HasAdoptedJob())
        CollectProfile();
}

void Disconnect(const Job& job)
{
    CollectProcessProfile();
    CloseGpuCollectives(*job.collectives, job.collectives->HasFailed());
    job.collectives->Leave();
    job.network->Leave();
}

// Runs at the start of MPI_Finalize.
void BeforeMpiEnds()
{
    const Job* job = ConnectedJob();
    if (!job)
        return;
    Disconnect(*job);
    try
    {
        if (!HasFailed())
            job->link->WaitForPeersToLeave();
    }
    catch (const std::runtime_error&) // An exception must not unwind through MPI's C code.
    {
        AbortJob(std::current_exception());
    }
}

// The link over which a Gloo job waits for its peers, once this process has begun to exit with status 0.
Link* LinkOfNormalExit = nullptr; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

void NoteHowGlooJobExits(int status, void* process)
{
    // A forked child inherits this handler, but is no rank.
    if (status == 0 && *static_cast<pid_t*>(process) == getpid() && !HasFailed())
        LinkOfNormalExit = ConnectedJob().load()->link.get();
}

// This runs after the program's exit handlers and static destructors, which may still communicate.
[[gnu::destructor]] void EndGlooJob()
{
    if (!LinkOfNormalExit)
        return;
    std::fflush(nullptr);
    try
    {
        LinkOfNormalExit->WaitForPeersToLeave();
    }
    catch (const std::exception& error)
    {
        Log(CNTK::TraceLevel::Error, error.what());
        std::_Exit(EXIT_FAILURE);
    }
}

// What each rank tells all the others when it joins the job.
struct RankInfo
{
    std::array<char, HOST_NAME_MAX + 1> host{};
    BootId boot{};
    CoreSet cores;
    CpuQuotas quotas;
    pid_t process = 0;

    // The network namespace. Containers on one machine may have the same host name, but count as separate hosts unless
    // they also share this.
    ino_t network = 0;

    // Over gRPC, the lowest rank of the site. Cloned machines at two sites may be alike in everything else.
    size_t site = 0;
    bool allowsSharedMemory = true;
    bool seesGpus = false;
    DistributedBackend requested{};
    ProfileInfo profile;

    bool IsOnMachineOf(const RankInfo& other) const { return host == other.host && boot == other.boot; }
};

RankInfo OwnRankInfo(DistributedBackend requested)
{
    struct stat network = {};
    stat("/proc/self/ns/net", &network);
    RankInfo own{{},
                 OwnBootId(),
                 OwnCores(),
                 OwnCpuQuotas(),
                 getpid(),
                 network.st_ino,
                 0,
                 NumberSetting("LOCKSTEP_SHARED_MEMORY") != 0.0,
                 !AvailableGpus().gpus.empty(),
                 requested,
                 ProfileInfo::Own()};
    HostName().copy(own.host.data(), own.host.size() - 1);
    return own;
}

std::unique_ptr<Job> NewJob(const std::shared_ptr<Link>& link, DistributedBackend backend)
{
    auto job = std::make_unique<Job>();
    job->link = link;
    job->collectives = job->network = std::make_shared<LinkCollectives>(link);
    job->backends = {DistributedBackend::Auto, backend};
    return job;
}

// Records every rank's host name, and sets this worker's local rank and its share of the host's cores.
void AssignLocalRankAndCores(Job& job, const std::vector<RankInfo>& all, const Launch& launch)
{
    const RankInfo& own = all[job.link->Rank()];
    std::vector<CoreSet> coresOnHost;
    std::vector<CpuQuotas> quotasOnHost;
    for (const RankInfo& other : all)
    {
        job.hosts.emplace_back(other.host.data());
        if (&other == &own)
            job.localRank = launch.localRank.value_or(coresOnHost.size());
        if (!other.IsOnMachineOf(own))
            continue;
        coresOnHost.push_back(other.cores);
        quotasOnHost.push_back(other.quotas);
    }
    CurrentWorker().localRank = job.localRank;
    CurrentWorker().coreShare =
        std::min(FairThreadCount(own.cores, coresOnHost), ThreadsWithinQuotas(own.quotas, quotasOnHost));
}

// Returns 0 if the process has no parent that this process can see.
pid_t ParentOf(pid_t process)
{
    std::ifstream status(fmt::format("/proc/{}/status", process));
    for (std::string line; std::getline(status, line);)
        if (line.starts_with("PPid:"))
            return std::stoi(line.substr(line.find(':') + 1));
    return 0;
}

// A rank that has started other ranks may wait for them to exit, so they must not wait for it in turn.
bool WasStartedByAPeer(const RankInfo& own, const std::vector<RankInfo>& all)
{
    for (pid_t ancestor = getppid(); ancestor > 0; ancestor = ParentOf(ancestor))
        if (std::ranges::any_of(all,
                                [&](const auto& peer) { return peer.IsOnMachineOf(own) && peer.process == ancestor; }))
            return true;
    return false;
}

// Groups the ranks by host. The hosts are ordered by their lowest rank.
HostTopology::Hosts RanksByHost(const std::vector<RankInfo>& all)
{
    HostTopology::Hosts hosts;
    std::map<std::tuple<std::string, BootId, ino_t, size_t>, size_t> numbers;
    for (size_t rank = 0; rank < all.size(); ++rank)
    {
        const RankInfo& info = all[rank];
        const size_t host =
            numbers.try_emplace({info.host.data(), info.boot, info.network, info.site}, hosts.size()).first->second;
        hosts.resize(numbers.size());
        hosts[host].push_back(rank);
    }
    return hosts;
}

// Switches the job to shared memory where that is possible. Returns a description of the transport for the log, in
// which `messages` is the name of the link.
std::string ChooseCpuTransport(Job& job, const HostTopology::Hosts& hosts, bool sharesMemory, std::string messages,
                               const WaitContext& wait)
{
    if (sharesMemory && hosts.size() == 1)
    {
        if (std::shared_ptr<Collectives> shared = TrySharedMemory(*job.network, job.link, wait))
        {
            job.collectives = std::move(shared);
            return "shared memory";
        }
    }
    else if (sharesMemory && hosts.size() < job.link->Size() &&
             TryHierarchicalReduce(*job.network, job.link, hosts, wait))
    {
        return "shared memory within a host and " + messages + " between hosts";
    }
    return messages;
}

// Decides how CPU and GPU tensors travel. Every rank decides from the same `all`, so they all decide alike.
void ChooseTransports(Job& job, DistributedBackend backend, const std::vector<RankInfo>& all, const WaitContext& wait)
{
    const RankInfo& first = all.front();
    const auto other = std::ranges::find_if(all, [&](const auto& rank) { return rank.requested != first.requested; });
    if (other != all.end())
        ThrowRuntimeError("rank 0 asks for the back end {}, but rank {} for {}: give all the same LOCKSTEP_BACKEND",
                          NameOf(first.requested), other - all.begin(), NameOf(other->requested));

    const HostTopology::Hosts hosts = RanksByHost(all);
    const std::string transport =
        ChooseCpuTransport(job, hosts, std::ranges::all_of(all, &RankInfo::allowsSharedMemory),
                           backend == DistributedBackend::Mpi    ? "MPI"
                           : backend == DistributedBackend::Grpc ? "TLS"
                                                                 : "TCP",
                           wait);

    const bool seesGpus = std::ranges::all_of(all, &RankInfo::seesGpus);
    const bool triesNccl =
        seesGpus && first.requested == DistributedBackend::Auto && backend != DistributedBackend::Grpc;
    const bool usesNccl = triesNccl || first.requested == DistributedBackend::Nccl;
    if (usesNccl)
    {
        job.collectives->OnGpus().route = triesNccl ? GpuRoute::NcclIfPossible : GpuRoute::Nccl;
        job.backends.push_back(DistributedBackend::Nccl);
    }
    if (job.link->Rank() != 0 || (all.size() == 1 && !IsSet("LOCKSTEP_LAUNCHED")))
        return;
    AnnounceBackend(fmt::format("{}{}, {} worker{} on {} host{}, with CPU tensors through {}{}",
                                usesNccl ? "nccl with control over " : "", NameOf(backend), all.size(),
                                all.size() == 1 ? "" : "s", hosts.size(), hosts.size() == 1 ? "" : "s", transport,
                                seesGpus && !usesNccl ? " and GPU tensors staged through the host" : ""));
}

// Joins the job: chooses a back end, connects the ranks, has them exchange their RankInfo, and sets up the transports.
std::unique_ptr<Job> Connect(DistributedBackend option)
{
    const DistributedBackend requested = RequestedBackend(option);
    const Launch launch = CurrentLaunch();
    if (launch.count > 1)
        AbortJobOnTerminate();
    const DistributedBackend backend = ChooseLink(requested, launch);
    if (backend == DistributedBackend::Serial)
    {
        std::unique_ptr<Job> alone = NewSerialJob(std::make_shared<SerialScheduler>(1)->LinkOf(0));
        alone->backends.insert(alone->backends.end(), {requested, DistributedBackend::Mpi, DistributedBackend::Gloo});
        if (requested != DistributedBackend::Auto || IsSet("LOCKSTEP_LAUNCHED"))
            AnnounceBackend(fmt::format("{}, 1 worker, which exchanges nothing", NameOf(requested)));
        return alone;
    }

    const WaitContext wait{DefaultTimeout(), "joining the job"};
    RankInfo own = OwnRankInfo(requested);
    if (backend == DistributedBackend::Grpc)
        own.site = launch.rank.value_or(0) - launch.localRank.value_or(0);
    Worker& worker = CurrentWorker();
    worker.rank = launch.rank.value_or(0);
    worker.count = launch.count;
    AbortJobOnTerminate();
    if (backend == DistributedBackend::Mpi)
        StartMpi({.beforeFinalize = BeforeMpiEnds, .hasFailed = HasFailed}, wait);
    std::unique_ptr<Job> job = NewJob(backend == DistributedBackend::Mpi    ? NewMpiLink(wait)
                                      : backend == DistributedBackend::Grpc ? ConnectOverGrpc(launch)
                                                                            : ConnectOverGloo(launch, wait),
                                      backend);
    if (job->link->Size() == 1 && launch.count != 1) // Every process would silently train a separate model.
        ThrowRuntimeError("{} says that there are {} workers, but MPI finds only this one: set LOCKSTEP_BACKEND=gloo",
                          launch.countVariable, launch.count);
    worker.rank = job->link->Rank();
    worker.count = job->link->Size();

    std::vector<RankInfo> all;
    job->network->AllGatherInto(all, own, wait);
    for (RankInfo& info : all)
        info.host.back() = '\0';
    AssignLocalRankAndCores(*job, all, launch);
    ChooseTransports(*job, backend, all, wait);
    std::vector<ProfileInfo> infos(all.size());
    std::ranges::transform(all, infos.begin(), &RankInfo::profile);
    // A rank that exits with a failure must not wait for the others.
    if (ShareProfile(*job->collectives, *job->network, infos, wait))
        on_exit([](int status, void* /*unused*/) { status == 0 ? CollectProcessProfile() : void(); }, nullptr);
    static pid_t process = getpid();
    if (backend == DistributedBackend::Gloo && !WasStartedByAPeer(own, all))
        on_exit(NoteHowGlooJobExits, &process);
    ConnectedJob() = job.get();
    return job;
}

Job& JobOfProcess(DistributedBackend option)
{
    static Job* const job = Connect(option).release();
    return *job;
}
} // namespace

void AnnounceBackend(const std::string& description)
{
    TellLauncherOfJoining();
    // The launcher also recognizes this line, which matters when a container hides the launcher's pipe.
    if (CurrentWorker().traceLevel >= CNTK::TraceLevel::Warning || IsSet("LOCKSTEP_LAUNCHED"))
        fmt::print(stderr, "lockstep rank 0: back end {}\n", description);
}

std::unique_ptr<Job> NewSerialJob(const std::shared_ptr<Link>& link)
{
    std::unique_ptr<Job> job = NewJob(link, DistributedBackend::Serial);
    job->hosts.assign(link->Size(), HostName());
    job->localRank = link->Rank();
    return job;
}

Job& JoinJob(DistributedBackend option)
{
    Job& job = AdoptedJob ? *AdoptedJob : JobOfProcess(option);
    if (std::ranges::count(job.backends, option) == 0)
        ThrowLogicError("the back end {} is not available, because this worker has already joined a job over {}: "
                        "choose it in the first distributed call",
                        NameOf(option), NameOf(job.backends[1]));
    return job;
}

void LeaveJob()
{
    if (const Job* job = AdoptedJob ? AdoptedJob : ConnectedJob().load())
        Disconnect(*job);
    if (!AdoptedJob)
        EndMpi();
}

void AdoptJob(Job* job)
{
    AdoptedJob = job;
}

bool HasAdoptedJob()
{
    return AdoptedJob != nullptr;
}
} // namespace lockstep
