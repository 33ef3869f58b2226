#pragma once

#include "Backends/Cuda/Context.h"
#include "Collectives/Gpu/GpuCommunicator.h"

namespace lockstep::cuda
{
std::unique_ptr<GpuCommunicator> NewNcclCommunicator(const Context& context);
} // namespace lockstep::cuda
