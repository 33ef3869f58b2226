#pragma once

#include "Backends/Cuda/Context.h"
#include "Collectives/Gpu/GpuRing.h"

namespace lockstep::cuda
{
std::unique_ptr<GpuRing> NewNcclRing(const Context& context);
} // namespace lockstep::cuda
