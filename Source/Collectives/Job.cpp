#include "Collectives/Job.h"

#include "Base/Cores.h"
#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Collectives/Gpu/Reducers.h"
#include "Collectives/Mpi/MpiCollectives.h"
#include "Collectives/Mpi/MpiLifetime.h"
#include "Collectives/SharedMemory/Segment.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"
#include "Tensor/Storage.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

namespace lockstep
{
namespace
{
// Null until an MPI job has been joined. It is never freed, because MPI may end after static objects do.
std::atomic<Collectives*>& JoinedCollectives()
{
    static std::atomic<Collectives*> collectives;
    return collectives;
}

void LeaveCollectives()
{
    Collectives* collectives = JoinedCollectives();
    if (!collectives)
        return;
    CloseGpuReducers(collectives->HasFailed());
    collectives->Leave();
}

bool HasFailed()
{
    return !JoinedCollectives() || JoinedCollectives().load()->HasFailed() || HasGpuReducerFailed();
}

struct Introduction
{
    std::array<char, HOST_NAME_MAX + 1> host{};
    CoreSet cores;
    bool allowsSharedMemory = true;
};

Introduction Introduce()
{
    Introduction own{{}, OwnCores(), NumberSetting("LOCKSTEP_SHARED_MEMORY") != 0.0};
    HostName().copy(own.host.data(), own.host.size() - 1);
    return own;
}

// Workers that cannot find each other would each train a model of their own, in silence.
void RefuseUnconnectedWorkers(size_t connected)
{
    const auto check = [&](const char* rankVariable, const char* countVariable) {
        if (connected == 1 && IsSet(rankVariable) && NumberSetting(countVariable) > 1.0)
            ThrowRuntimeError("{} says that this is one of several workers, but that launcher is not supported yet: "
                              "start the job with Open MPI's mpiexec",
                              countVariable);
    };
    check("PMI_RANK", "PMI_SIZE");
    if (IsMpiJob())
        return;
    check("RANK", "WORLD_SIZE");
    check("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
}

// Null on every rank if any of them cannot map the memory.
std::shared_ptr<Collectives> TrySharedMemory(const std::shared_ptr<MpiCollectives>& mpi, const Patience& patience)
{
    std::random_device entropy;
    std::array<uint32_t, 2> token{entropy(), entropy()};
    mpi->Broadcast(std::as_writable_bytes(std::span(token)), 0, patience);
    const std::string name = fmt::format("/lockstep-{:08x}{:08x}", token[0], token[1]);

    std::shared_ptr<std::byte> memory;
    int error = 0;
    std::vector<int> errors;
    for (const bool creating : {true, false})
    {
        if (creating == (mpi->Rank() == 0))
        {
            memory = MapSegment(name, SharedMemoryCollectives::BytesFor(mpi->Size()), creating);
            error = memory ? 0 : errno;
        }
        mpi->AllGatherInto(errors, error, patience);
    }
    UnlinkSegment(name);

    const auto failure = std::ranges::find_if(errors, [](int code) { return code != 0; });
    if (failure == errors.end())
        return std::make_shared<SharedMemoryCollectives>(mpi->Rank(), mpi->Size(), memory,
                                                         [mpi] { mpi->MakeProgress(); });
    if (mpi->Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("gradients go through MPI, which is slower, because /dev/shm cannot be used: {}",
                        std::strerror(*failure)));
    return nullptr;
}

Job JoinMpiJob()
{
    const Patience patience{DefaultTimeout(), "joining the job"};
    const Introduction own = Introduce();
    StartMpi({.beforeFinalize = LeaveCollectives, .hasFailed = HasFailed}, patience);
    const auto mpi = std::make_shared<MpiCollectives>(patience);
    RefuseUnconnectedWorkers(mpi->Size());

    std::vector<Introduction> all;
    mpi->AllGatherInto(all, own, patience);
    Job job;
    std::vector<CoreSet> coresOnHost;
    for (size_t rank = 0; rank < all.size(); ++rank)
    {
        job.hosts.emplace_back(all[rank].host.data());
        if (rank == mpi->Rank())
            job.localRank = coresOnHost.size();
        if (all[rank].host == own.host)
            coresOnHost.push_back(all[rank].cores);
    }

    Worker& worker = CurrentWorker();
    worker.rank = mpi->Rank();
    worker.localRank = job.localRank;
    worker.count = mpi->Size();
    worker.coreShare = FairThreadCount(own.cores, coresOnHost);

    if (coresOnHost.size() == all.size() && std::ranges::all_of(all, &Introduction::allowsSharedMemory))
        job.collectives = TrySharedMemory(mpi, patience);
    if (!job.collectives)
        job.collectives = mpi;
    JoinedCollectives() = job.collectives.get();
    return job;
}

Job WorkAlone()
{
    RefuseUnconnectedWorkers(1);
    const std::shared_ptr<Storage> memory = Storage::Zeros(SharedMemoryCollectives::BytesFor(1));
    return {std::make_shared<SharedMemoryCollectives>(0, 1, std::shared_ptr<std::byte>(memory, memory->Data())),
            {HostName()},
            0};
}
} // namespace

const Job& JoinJob()
{
    static const Job* const job = new Job(IsMpiJob() ? JoinMpiJob() : WorkAlone());
    return *job;
}

void LeaveJob()
{
    LeaveCollectives();
    EndMpi();
}
} // namespace lockstep
