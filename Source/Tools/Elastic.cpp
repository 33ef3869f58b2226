#include "Tools/Elastic.h"

#include "Base/Elastic.h"
#include "Lockstep/Trainer.h"
#include "Tools/ErrorLog.h"
#include "Tools/HostPool.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace lockstep::tools
{
namespace
{
// A request to save is repeated, because a program ignores it until its training has begun.
constexpr Seconds GrowthRequestPeriod{0.25};

// How often a job that cannot start has the hosts look for the checkpoints again, and how often it says that it waits.
constexpr Seconds LookingPeriod{0.5};
constexpr Seconds ReminderPeriod{60};

std::string CountOfWorkers(size_t count)
{
    return fmt::format("{} worker{}", count, count == 1 ? "" : "s");
}

class ElasticJob
{
public:
    ElasticJob(const Launch& launch, const Launch::Elastic& limits) : m_limits(limits), m_pool(launch, limits) {}

    Outcome RunAttempt(Launch launch)
    {
        const HostConnection* const first = AwaitHosts();
        if (!first)
            return {StatusWithoutHosts(), true};
        const std::vector<size_t> hostOfRank = Place(*first);
        launch.hosts = MachinesOf(hostOfRank);
        launch.workers = hostOfRank.size();
        launch.port = launch.port.value_or(first->FreePort());
        if (!launch.ray)
            WarnIfResumingIsUnsure(*first);
        Announce(launch);
        m_hostOfRankZero = first;
        m_nextGrowthRequest.reset();
        m_pool.Start(launch, hostOfRank);

        const Supervision supervision{.whileRunning = [&] { AskToGrowBeyond(launch.workers); },
                                      .isResizing = [&](bool hasSaved) { return IsResizing(hasSaved); }};
        Outcome outcome = Supervise(launch, m_pool, supervision);
        m_hasSaved = outcome.status == CNTK::PreemptedExitStatus;
        if (outcome.status == 0 && m_nextGrowthRequest)
            WriteError("lockstep: the job has ended before it could grow\n");
        return outcome;
    }

    void Close() { m_pool.Close(); }

private:
    size_t AvailableWorkers() const
    {
        size_t workers = 0;
        for (const HostConnection& host : m_pool.Hosts())
            workers += host.IsUp() ? host.Host().workers : 0;
        return std::min(workers, m_limits.mostWorkers);
    }

    // Only rank 0 reads and writes checkpoints. So it stays where it is if it can, and never runs on a host on which it
    // would find none and train from the start. Its own host may have returned without them.
    const HostConnection* HostForRankZero() const
    {
        const auto isFit = [&](const HostConnection& host) {
            return host.IsUp() && (!m_pool.LastCheckpoint() || host.SeesCheckpoint());
        };
        if (m_hostOfRankZero && isFit(*m_hostOfRankZero))
            return m_hostOfRankZero;
        const auto found = std::ranges::find_if(m_pool.Hosts(), isFit);
        return found == m_pool.Hosts().end() ? nullptr : &*found;
    }

    // Returns why the job cannot start now, or nullopt if it can.
    std::optional<std::string> Obstacle() const
    {
        if (AvailableWorkers() < m_limits.fewestWorkers)
            return fmt::format("the hosts that are up have {}, but the job needs {}",
                               CountOfWorkers(AvailableWorkers()), m_limits.fewestWorkers);
        if (!HostForRankZero())
            return fmt::format("host {} {}, and no other host sees '{}'", m_hostOfRankZero->Host().name,
                               m_hostOfRankZero->IsUp() ? "is up without the checkpoint" : "is down",
                               m_pool.LastCheckpoint().value_or(""));
        return std::nullopt;
    }

    // Returns the host for rank 0 once the job can start, or null after the timeout or a signal.
    const HostConnection* AwaitHosts()
    {
        const TimePoint limit = Clock::now() + m_limits.timeout;
        std::string reported;
        for (TimePoint nextReminder; m_pool.Reset(), m_pool.Interruption() == 0;)
        {
            const std::optional<std::string> obstacle = Obstacle();
            if (!obstacle)
                return HostForRankZero();
            const TimePoint now = Clock::now();
            if (now > limit)
            {
                WriteError(fmt::format("lockstep: error: timed out after {:g} s, waiting for hosts: {}\n",
                                       m_limits.timeout.count(), *obstacle));
                break;
            }
            if (std::exchange(reported, *obstacle) != *obstacle || now > nextReminder)
            {
                WriteError(fmt::format("lockstep: waiting for hosts for up to {:.0f} s: {}\n", (limit - now).count(),
                                       *obstacle));
                nextReminder = now + ReminderPeriod;
            }
            while (m_pool.Interruption() == 0 && Clock::now() < now + LookingPeriod)
                m_pool.Idle();
        }
        return nullptr;
    }

    int StatusWithoutHosts() const
    {
        const int signal = m_pool.Interruption();
        if (m_hasSaved && (signal == SIGTERM || signal == SIGUSR1))
            return CNTK::PreemptedExitStatus;
        return signal == 0 ? EXIT_FAILURE : 128 + signal;
    }

    // Returns the index of each rank's host. It fills `first` and then the other hosts in the order of their list, but
    // keeps a scheduler's slots on one machine together. The hosts that are left over are spares.
    std::vector<size_t> Place(const HostConnection& first) const
    {
        const std::vector<HostConnection>& hosts = m_pool.Hosts();
        std::vector<size_t> hostOfRank;
        std::map<std::string, size_t> orderOfMachine;
        const auto fill = [&](const HostConnection& host) {
            const size_t workers = std::min(host.Host().workers, m_limits.mostWorkers - hostOfRank.size());
            hostOfRank.insert(hostOfRank.end(), workers, static_cast<size_t>(&host - hosts.data()));
            orderOfMachine.emplace(host.Machine(), orderOfMachine.size());
        };
        fill(first);
        for (const HostConnection& host : hosts)
            if (host.IsUp() && &host != &first)
                fill(host);
        std::ranges::stable_sort(hostOfRank, {}, [&](size_t host) { return orderOfMachine.at(hosts[host].Machine()); });
        return hostOfRank;
    }

    // All workers of a machine see all GPUs that the job has there, because NCCL needs that. A worker's own is the one
    // at its local rank.
    std::vector<Launch::Host> MachinesOf(const std::vector<size_t>& hostOfRank) const
    {
        std::vector<Launch::Host> machines;
        for (size_t rank = 0; rank < hostOfRank.size(); ++rank)
        {
            const HostConnection& host = m_pool.Hosts()[hostOfRank[rank]];
            const std::optional<std::string>& gpu = host.Host().gpus;
            if (rank == 0 || host.Machine() != m_pool.Hosts()[hostOfRank[rank - 1]].Machine())
                machines.push_back({host.Host().name, 0, gpu});
            else if (gpu && !gpu->empty())
                machines.back().gpus = machines.back().gpus.value_or("") + ',' + *gpu;
            ++machines.back().workers;
        }
        return machines;
    }

    // The launcher knows nothing of an earlier run's checkpoints until rank 0 has opened one.
    void WarnIfResumingIsUnsure(const HostConnection& first) const
    {
        const HostConnection& usual = m_pool.Hosts().front();
        if (!m_pool.LastCheckpoint() && &first != &usual && &first != m_hostOfRankZero)
            WriteError(
                fmt::format("lockstep: warning: rank 0 runs on {0}, and not on the first host, {1}. The job resumes "
                            "an earlier run only if {0} sees its checkpoints, and otherwise trains from the start\n",
                            first.Host().name, usual.Host().name));
    }

    void Announce(const Launch& launch) const
    {
        Words places;
        for (const Launch::Host& host : launch.hosts)
            places.push_back(fmt::format("{}:{}", host.name, host.workers));
        WriteError(fmt::format("lockstep: {} with {} on {}\n", m_hostOfRankZero ? "going on" : "starting",
                               CountOfWorkers(launch.workers), fmt::join(places, ",")));
    }

    void AskToGrowBeyond(size_t workers)
    {
        if (AvailableWorkers() <= workers || (m_nextGrowthRequest && Clock::now() < *m_nextGrowthRequest))
            return;
        if (!m_nextGrowthRequest)
            WriteError(fmt::format("lockstep: the job grows beyond {} as soon as it has saved its work\n",
                                   CountOfWorkers(workers)));
        m_nextGrowthRequest = Clock::now() + GrowthRequestPeriod;
        m_pool.Signal(GrowthSignal);
    }

    // Workers often notice the loss of a host, and fail, before the launcher does. So a failure is the program's own
    // only if every host still answers afterwards.
    bool IsResizing(bool hasSaved)
    {
        const bool isPreempted = hasSaved && m_pool.HasPreemptionNotice();
        m_pool.Reset();
        return !isPreempted && (m_pool.HasLostHost() || (hasSaved && m_nextGrowthRequest));
    }

    Launch::Elastic m_limits;
    HostPool m_pool;
    const HostConnection* m_hostOfRankZero = nullptr; // In the latest attempt.
    std::optional<TimePoint> m_nextGrowthRequest;     // Set once this attempt has been asked to save.
    bool m_hasSaved = false;                          // Whether the latest attempt ended by saving its work.
};
} // namespace

int RunElastic(const Launch& launch, const Launch::Elastic& limits)
{
    ElasticJob job(launch, limits);
    const int status = RunWithRestarts(launch, [&](const Launch& attempt) { return job.RunAttempt(attempt); });
    job.Close();
    return status;
}
} // namespace lockstep::tools
