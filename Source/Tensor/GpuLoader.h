// Loads the GPU module on first use, so that the same build runs on a machine without CUDA.
#pragma once

#include "Tensor/GpuDriver.h"

namespace lockstep
{
/// Never throws: the list says why it is empty.
const GpuList& AvailableGpus();

/// Throws, with the cause, unless there is such a GPU.
const GpuInfo& RequireGpu(unsigned id);

std::unique_ptr<GpuDriver> OpenGpu(unsigned id);

/// False if another process holds the GPU's lock. This one then keeps it until it ends.
bool TryLockGpu(unsigned id);
bool IsGpuLocked(unsigned id);
} // namespace lockstep
