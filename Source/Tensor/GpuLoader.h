// Loads the GPU module on first use, so that the same build runs on a machine without CUDA.
#pragma once

#include "Tensor/GpuDriver.h"

namespace lockstep
{
/// Returns the GPUs that this process can use. It does not throw: if there are none, the list gives the reason.
const GpuList& AvailableGpus();

/// Returns the description of GPU `id`. Throws, with the cause, if there is no such GPU.
const GpuInfo& RequireGpu(unsigned id);

std::unique_ptr<GpuDriver> OpenGpu(unsigned id);

/// Takes the GPU's advisory lock, which this process then holds until it exits. Returns false if another process holds
/// it.
bool TryLockGpu(unsigned id);

/// Returns whether any process, including this one, holds the GPU's lock.
bool IsGpuLocked(unsigned id);
} // namespace lockstep
