#include "Collectives/Mpi/MpiLifetime.h"

#include "Base/Drain.h"
#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Worker.h"
#include "Collectives/Mpi/MpiLaunchers.h"

#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <optional>
#include <thread>
#include <utility>

namespace lockstep
{
namespace
{
struct Lifetime
{
    MpiHooks hooks{};
    bool initializedByUs = false;
    pid_t process = 0;
    std::optional<int> exitStatus{}; // It is set once this process, and not a forked child, has begun to exit.
    bool isAborting = false;
};

Lifetime& State()
{
    static Lifetime state;
    return state;
}

bool Ask(int (*query)(int*))
{
    int answer = 0;
    query(&answer);
    return answer != 0;
}

void FinalizeIfSafe()
{
    if (!Ask(MPI_Finalized) && !State().hooks.hasFailed())
        MPI_Finalize();
}

// MPI_Finalize waits for every rank. A rank that fails must therefore exit without it, and have the launcher end the
// other ranks.
void AtExit(int status, void* /*unused*/)
{
    if (getpid() != State().process)
        return;
    State().exitStatus = status;
    if (status == 0 && State().initializedByUs)
        FinalizeIfSafe();
}

// A program that initialized MPI may finalize it in an exit handler or a static destructor. This runs after those, and
// finalizes MPI only if the program did not.
[[gnu::destructor]] void AfterExitHandlers()
{
    const std::optional<int> status = State().exitStatus;
    if (status == 0)
        FinalizeIfSafe();
    // Without an abort, MPICH's mpiexec would lose the status, and might leave the ranks of other hosts running.
    else if (status && !IsOpenMpi())
        AbortMpi(*status);
}

// Open MPI spends a fifth of a second loading libraries for network fabrics, even on a host that has none.
void SkipAbsentFabrics()
{
    const bool isOneHost = TextSetting("OMPI_COMM_WORLD_LOCAL_SIZE", "") == TextSetting("OMPI_COMM_WORLD_SIZE", "0");
    const bool hasFabric = access("/sys/class/infiniband", F_OK) == 0 || access("/sys/class/cxi", F_OK) == 0;
    if (isOneHost && !hasFabric && !IsSet("OMPI_MCA_pml"))
        setenv("OMPI_MCA_mtl", "^psm,psm2,ofi", 0);
}

// By default, Open MPI's shared memory is a file in /dev/shm for each rank, which a killed rank leaves behind. All
// ranks must choose alike, so a job of several programs is left alone.
void PreferNamelessSharedMemory()
{
    if (TextSetting("OMPI_NUM_APP_CTX", "1") == "1")
        setenv("OMPI_MCA_shmem_sysv_priority", "100", 0);
}

void Initialize(const WaitContext& wait)
{
    SkipAbsentFabrics();
    PreferNamelessSharedMemory();
    // MPICH takes SIGUSR1 for reports of failed ranks, which Lockstep does not use, and sessions save on that signal.
    struct sigaction onUserSignal = {};
    sigaction(SIGUSR1, nullptr, &onUserSignal);
    int provided = 0;
    int status = MPI_SUCCESS;
    CallMpiOrExit(wait, "every rank to call InitializeDistributed",
                  [&] { status = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided); });
    sigaction(SIGUSR1, &onUserSignal, nullptr);
    if (status != MPI_SUCCESS)
        ThrowRuntimeError("MPI_Init_thread failed");
}

int AtFinalize(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/)
{
    State().hooks.beforeFinalize();
    return MPI_SUCCESS;
}
} // namespace

void CallMpiOrExit(const WaitContext& wait, const std::string& late, const std::function<void()>& call)
{
    std::promise<void> returned;
    const std::jthread watchdog([&, done = returned.get_future()] {
        if (IsReadyWithin(done, wait.FirstWarning()))
            return;
        Log(CNTK::TraceLevel::Warning, wait.WarningMessage(wait.FirstWarning(), late));
        if (IsReadyWithin(done, wait.timeout - wait.FirstWarning()))
            return;
        Log(CNTK::TraceLevel::Error, wait.TimeoutMessage(late));
        std::fflush(nullptr);
        std::_Exit(EXIT_FAILURE);
    });
    call();
    returned.set_value();
}

size_t MpiWorldSize()
{
    int size = 0;
    if (Ask(MPI_Initialized) && !Ask(MPI_Finalized))
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    return static_cast<size_t>(size);
}

void StartMpi(const MpiHooks& hooks, const WaitContext& wait)
{
    if (Ask(MPI_Finalized))
        ThrowLogicError("cannot join the job after MPI_Finalize");
    State() = {hooks, !Ask(MPI_Initialized), getpid()};
    if (State().initializedByUs)
        Initialize(wait);

    // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, so an attribute's destructor serves as a hook.
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, AtFinalize, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    on_exit(AtExit, nullptr);
}

void EndMpi()
{
    if (State().initializedByUs)
        FinalizeIfSafe();
}

void AbortMpi(int status)
{
    if (MpiWorldSize() == 0 || std::exchange(State().isAborting, true))
        return;
    if (!IsOpenMpi())
    {
        // MPICH would kill the agents of `lockstep run` before they could report. The launcher ends the job by itself.
        if (IsSet("LOCKSTEP_LAUNCHED"))
            return;
        std::fflush(nullptr);
        DrainOutputPipes();
    }
    alarm(5); // MPI_Abort waits for the launcher, which may be out of reach.
    MPI_Abort(MPI_COMM_WORLD, status);
}
} // namespace lockstep
