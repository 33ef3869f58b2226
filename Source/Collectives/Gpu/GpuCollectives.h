// Choosing how the ranks exchange a device's memory: directly for the CPU, and through NCCL or host copies for a GPU.
#pragma once

#include "Collectives/Collectives.h"

namespace lockstep
{
/// Returns the collectives for memory on `device`, among the ranks of `control`. For the CPU that is `control` itself.
/// The first call for a GPU is a collective call, because the ranks must connect their GPUs.
DeviceCollectives& CollectivesFor(Collectives& control, const DeviceDescriptor& device, const WaitContext& wait);

/// Waits for the pending NCCL operations, or aborts them if `hasFailed`. A rank must call this before it exits, because
/// its peers may still need the data that it is sending.
void CloseGpuCollectives(Collectives& control, bool hasFailed);

/// Returns whether the collectives of any GPU have failed or could not be set up.
bool HaveGpuCollectivesFailed(Collectives& control);
} // namespace lockstep
