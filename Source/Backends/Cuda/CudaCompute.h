// The implementation of GpuCompute for a real GPU.
#pragma once

#include "Backends/Cuda/Context.h"
#include "Backends/Gpu/GpuCompute.h"

namespace lockstep::cuda
{
std::unique_ptr<GpuCompute> NewCompute(const Context& context);
} // namespace lockstep::cuda
