// Which back end a job uses.
#pragma once

#include "Base/Launch.h"
#include "Lockstep/Workers.h"

namespace lockstep
{
using CNTK::DistributedBackend;

const char* NameOf(DistributedBackend backend);

/// `option` unless it is Auto, and otherwise LOCKSTEP_BACKEND.
DistributedBackend RequestedBackend(DistributedBackend option);

/// What carries the host's messages: Mpi, Gloo or, for a worker that is alone, Serial. Throws, with the cause, if
/// `requested` is not available.
DistributedBackend ChooseLink(DistributedBackend requested, const Launch& launch);
} // namespace lockstep
