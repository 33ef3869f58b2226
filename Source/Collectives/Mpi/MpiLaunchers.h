// Which launchers the linked MPI works under. Open MPI finds its peers through PMIx, and MPICH through PMI.
#pragma once

#include "Base/Launch.h"

namespace lockstep
{
/// Returns false for MPICH and the MPIs that derive from it.
bool IsOpenMpi();

/// Returns whether MPI can find the other workers of `launch`. Only some builds of each MPI speak the other one's
/// protocol, so that counts only if MPI `isRequested`.
bool CanMpiJoin(const Launch& launch, bool isRequested);

/// Throws if the other MPI's mpiexec has started several workers, unless they `mayUseGloo` and know enough to do so.
void RefuseOtherMpiexec(const Launch& launch, bool mayUseGloo);

/// Names the launchers that MPI works under, for messages.
const char* LaunchersOfMpi();
} // namespace lockstep
