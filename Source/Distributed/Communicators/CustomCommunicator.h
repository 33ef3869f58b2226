// Collectives over a program's own communicator.
#pragma once

#include "Collectives/Collectives.h"
#include "Lockstep/Workers.h"

namespace lockstep
{
/// Everything goes through AggregateInPlace, on the host and with whatever deadline that has.
std::shared_ptr<Collectives> CollectivesOver(CNTK::DistributedCommunicatorPtr communicator);
} // namespace lockstep
