// Starting and ending MPI, whether or not the program takes part.
#pragma once

#include "Collectives/WaitContext.h"

namespace lockstep
{
struct MpiHooks
{
    /// Runs when MPI is about to end, whoever ends it.
    void (*beforeFinalize)();

    /// After a failure, finalizing could wait for ever for a rank that is stuck.
    bool (*hasFailed)();
};

/// 0 unless MPI is running.
size_t MpiWorldSize();

/// Initializes MPI unless the program has. From then on a normal exit finalizes it.
void StartMpi(const MpiHooks& hooks, const WaitContext& wait);

/// Finalizes MPI, unless the program initialized it.
void EndMpi();

/// Ends the whole job, if MPI is running.
void AbortMpi();
} // namespace lockstep
