// The implementation of GpuCommunicator with NCCL. It is part of the CUDA module.
#pragma once

#include "Backends/Cuda/Context.h"
#include "Collectives/Gpu/GpuCommunicator.h"

namespace lockstep::cuda
{
/// Returns an unconnected communicator for the GPU of `context`. Throws if the NCCL library cannot be loaded.
std::unique_ptr<GpuCommunicator> NewNcclCommunicator(const Context& context);
} // namespace lockstep::cuda
