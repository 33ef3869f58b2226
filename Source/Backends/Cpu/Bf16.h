// Mixed precision: products and convolutions of operands rounded to bfloat16, with sums and results in float.
#pragma once

#include "Backends/Backend.h"
#include "Lockstep/Settings.h"

namespace lockstep::cpu
{
/// Whether this processor can compute in the given precision.
bool Supports(CNTK::MixedPrecision precision);

/// Returns null if the instruction should be computed without mixed precision. If that is because the processor lacks
/// support, it logs a warning once.
std::unique_ptr<Kernel> MakeBf16Kernel(const ir::Instruction& instruction);
} // namespace lockstep::cpu
