// Picking the way in which a device's memory is summed over the ranks.
#pragma once

#include "Collectives/Collectives.h"

namespace lockstep
{
/// For the CPU, `control` itself. For a GPU, the first call on each rank sets the reducer up with the other ranks.
DeviceCollectives& CollectivesFor(Collectives& control, const DeviceDescriptor& device, const WaitContext& wait);

/// Waits for the sums that are under way or, after a failure, aborts them. Until the ranks have all done this, none
/// should exit, since its peers may still need what it is sending.
void CloseGpuCollectives(Collectives& control, bool hasFailed);

/// Whether the reducer of any GPU has failed.
bool HaveGpuCollectivesFailed(Collectives& control);
} // namespace lockstep
