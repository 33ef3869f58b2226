// Choosing the back end of a job (MPI, NCCL, Gloo, gRPC or serial) from the program's request and the launcher.
#pragma once

#include "Base/Launch.h"
#include "Lockstep/Workers.h"

namespace lockstep
{
using CNTK::DistributedBackend;

/// Returns the name by which LOCKSTEP_BACKEND selects `backend`.
const char* NameOf(DistributedBackend backend);

/// Returns `option`, or the value of LOCKSTEP_BACKEND if `option` is Auto. Throws if either names no back end.
DistributedBackend RequestedBackend(DistributedBackend option);

/// Returns the back end that carries messages in host memory: Mpi, Gloo, Grpc, or Serial for a worker that runs alone.
/// NCCL carries only GPU memory, so it also needs one of those. Throws, with the cause, if `requested` is not
/// available.
DistributedBackend ChooseLink(DistributedBackend requested, const Launch& launch);
} // namespace lockstep
