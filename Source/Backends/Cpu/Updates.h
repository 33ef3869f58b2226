// The update rules on the CPU.
#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
using RankGradients = SharedMemoryKernels::RankGradients;

/// Implements Backend::Update. The check for non-finite gradients is part of the same pass.
void Update(const UpdateCall& call);

/// Implements SharedMemoryKernels::SumAndUpdate.
std::optional<size_t> SumAndUpdate(const UpdateCall& call, Range elements, const RankGradients& gradients);
} // namespace lockstep::cpu
