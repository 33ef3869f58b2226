// Mixed precision: products and convolutions of operands rounded to bfloat16, with sums and results in float.
#pragma once

#include "Backends/Backend.h"
#include "Lockstep/Settings.h"

namespace lockstep::cpu
{
/// Whether this processor has a way to compute so.
bool Supports(CNTK::MixedPrecision precision);

/// Null if the instruction is to be computed as usual. It warns once if the processor is why.
std::unique_ptr<Kernel> MakeBf16Kernel(const ir::Instruction& instruction);
} // namespace lockstep::cpu
