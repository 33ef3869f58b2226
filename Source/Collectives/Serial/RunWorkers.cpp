// RunWorkers, which runs the workers of the serial back end as threads that take turns.
#include "Base/Errors.h"
#include "Base/Profile/Profile.h"
#include "Base/Worker.h"
#include "Collectives/Abort.h"
#include "Collectives/BackendChoice.h"
#include "Collectives/Job.h"
#include "Collectives/Serial/SerialScheduler.h"

#include <deque>
#include <thread>

using namespace lockstep;

namespace CNTK
{
namespace
{
void RunSerialWorker(SerialScheduler& scheduler, Worker& worker, const std::function<void()>& work)
{
    const size_t rank = worker.rank;
    const std::unique_ptr<Job> job = NewSerialJob(scheduler.LinkOf(rank));
    AdoptWorker(&worker);
    AdoptJob(job.get());
    scheduler.Begin(rank);
    std::exception_ptr failure;
    try
    {
        work();
    }
    catch (...)
    {
        failure = std::current_exception();
    }
    AdoptJob(nullptr);
    AdoptWorker(nullptr);
    scheduler.End(rank, failure);
}

SerialScheduler::Failure RunSerially(size_t count, const std::function<void()>& work)
{
    constexpr size_t limit = 1024;
    if (count == 0 || count > limit)
        ThrowInvalidArgument("RunWorkers: {} workers were asked for, but there must be from 1 to {}", count, limit);
    if (!work)
        ThrowInvalidArgument("RunWorkers: the function is empty");

    Worker& caller = CurrentWorker();
    std::deque<Worker> workers;
    for (size_t rank = 0; rank < count; ++rank)
    {
        workers.emplace_back().Inherit(caller, rank, count);
        InheritProfile(workers.back(), caller);
    }

    const auto scheduler = std::make_shared<SerialScheduler>(count);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (Worker& worker : workers)
        try
        {
            threads.emplace_back([&] { RunSerialWorker(*scheduler, worker, work); });
        }
        catch (const std::system_error&)
        {
            scheduler->End(worker.rank, std::current_exception());
        }
    SerialScheduler::Failure failure = scheduler->Supervise();
    threads.clear();

    // Variables and functions that the workers made may outlive them, so the caller must not reuse their uids.
    for (const Worker& worker : workers)
        caller.nextUid = std::max(caller.nextUid.load(), worker.nextUid.load());
    return failure;
}
} // namespace

void RunWorkers(size_t count, const std::function<void()>& work)
{
    if (const SerialScheduler::Failure failure = RunSerially(count, work); failure.error)
        std::rethrow_exception(failure.error);
}

void RunWorkers(const std::function<void()>& work)
{
    const Launch launch = CurrentLaunch();
    if (HasAdoptedJob() || launch.count == 1 || launch.rank ||
        RequestedBackend(DistributedBackend::Auto) != DistributedBackend::Serial)
        return work();
    AbortJobOnTerminate();
    static std::once_flag announces;
    std::call_once(announces, AnnounceBackend,
                   fmt::format("serial, {} workers that take turns in one process", launch.count));
    if (const SerialScheduler::Failure failure = RunSerially(launch.count, work); failure.error)
    {
        failure.SetLogRank(launch.count);
        std::rethrow_exception(failure.error);
    }
}
} // namespace CNTK
