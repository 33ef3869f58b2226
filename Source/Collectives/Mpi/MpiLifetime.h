// Starting and ending MPI, whether or not the program takes part.
#pragma once

#include "Collectives/Patience.h"

namespace lockstep
{
struct MpiHooks
{
    /// Runs when MPI is about to end, whoever ends it.
    void (*beforeFinalize)();

    /// After a failure, finalizing could wait for ever for a rank that is stuck.
    bool (*hasFailed)();
};

/// Whether an MPI launcher started this process, or the program has initialized MPI.
bool IsMpiJob();

/// Initializes MPI unless the program has. From then on a normal exit finalizes it, and an uncaught exception ends the
/// whole job with its message.
void StartMpi(const MpiHooks& hooks, const Patience& patience);

/// Finalizes MPI, unless the program initialized it.
void EndMpi();
} // namespace lockstep
