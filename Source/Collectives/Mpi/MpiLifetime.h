// Initializing and finalizing MPI, both for programs that never mention MPI and for those that manage it themselves.
#pragma once

#include "Collectives/WaitContext.h"

#include <functional>

namespace lockstep
{
struct MpiHooks
{
    /// Called at the start of MPI_Finalize, whether Lockstep or the program called that.
    void (*beforeFinalize)();

    /// Returns whether the job has failed. MPI is then not finalized, because that could wait forever for a stuck rank.
    bool (*hasFailed)();
};

/// Makes a call of MPI that waits for other ranks and cannot be interrupted. If it has not returned at the timeout, a
/// watchdog thread reports that it is waiting for `late`, and ends the process.
void CallMpiOrExit(const WaitContext& wait, const std::string& late, const std::function<void()>& call);

/// Returns the size of MPI_COMM_WORLD, or 0 if MPI is not initialized or already finalized.
size_t MpiWorldSize();

/// Initializes MPI unless the program already has. From then on, an exit with status 0 finalizes MPI if nobody else
/// has.
void StartMpi(const MpiHooks& hooks, const WaitContext& wait);

/// Finalizes MPI, unless the program initialized it or the job has failed.
void EndMpi();

/// Has the launcher end all ranks, and exit with `status`. If this returns, the caller must exit with that status.
void AbortMpi(int status);
} // namespace lockstep
