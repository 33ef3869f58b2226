#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Collectives/BackendChoice.h"
#include "Collectives/Ending.h"
#include "Collectives/Job.h"
#include "Collectives/Serial/Turns.h"

#include <deque>
#include <thread>

using namespace lockstep;

namespace CNTK
{
namespace
{
void RunSerialWorker(Turns& turns, Worker& worker, const std::function<void()>& work)
{
    const size_t rank = worker.rank;
    const std::unique_ptr<Job> job = NewSerialJob(turns.LinkOf(rank));
    AdoptWorker(&worker);
    AdoptJob(job.get());
    turns.Begin(rank);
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
    turns.End(rank, failure);
}

Turns::Failure RunInTurns(size_t count, const std::function<void()>& work)
{
    constexpr size_t limit = 1024;
    if (count == 0 || count > limit)
        ThrowInvalidArgument("RunWorkers: {} workers were asked for, but there must be from 1 to {}", count, limit);
    if (!work)
        ThrowInvalidArgument("RunWorkers: the function is empty");

    Worker& caller = CurrentWorker();
    std::deque<Worker> workers;
    for (size_t rank = 0; rank < count; ++rank)
        workers.emplace_back().Inherit(caller, rank, count);

    const auto turns = std::make_shared<Turns>(count);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (Worker& worker : workers)
        try
        {
            threads.emplace_back([&] { RunSerialWorker(*turns, worker, work); });
        }
        catch (const std::system_error&)
        {
            turns->End(worker.rank, std::current_exception());
        }
    Turns::Failure failure = turns->Supervise();
    threads.clear();

    // What the workers have made may outlive them.
    for (const Worker& worker : workers)
        caller.nextUid = std::max(caller.nextUid.load(), worker.nextUid.load());
    return failure;
}
} // namespace

void RunWorkers(size_t count, const std::function<void()>& work)
{
    if (const Turns::Failure failure = RunInTurns(count, work); failure.error)
        std::rethrow_exception(failure.error);
}

void RunWorkers(const std::function<void()>& work)
{
    const Launch launch = CurrentLaunch();
    if (HasAdoptedJob() || launch.count == 1 || launch.rank ||
        RequestedBackend(DistributedBackend::Auto) != DistributedBackend::Serial)
        return work();
    EndJobOnTerminate();
    static std::once_flag announces;
    std::call_once(announces, AnnounceBackend,
                   fmt::format("serial, {} workers that take turns in one process", launch.count));
    if (const Turns::Failure failure = RunInTurns(launch.count, work); failure.error)
    {
        failure.Blame(launch.count);
        std::rethrow_exception(failure.error);
    }
}
} // namespace CNTK
