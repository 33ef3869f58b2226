// The kernels that call oneDNN. Their results are floats, and so are their sums.
#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu::onednn
{
enum class Operands : uint8_t
{
    Float,
    BFloat16, ///< Floats, which are rounded first.
};

/// Whether this processor has instructions for bfloat16, and whether oneDNN at least has code for it here.
bool HasBFloat16Instructions();
bool TakesBFloat16();

std::unique_ptr<Kernel> MakeBFloat16Product(const ir::Instruction& instruction);

/// Null for what oneDNN cannot do, and in bfloat16 also for what it has no tuned code for.
std::unique_ptr<Kernel> MakeConvolution(const ir::Instruction& instruction, Operands operands);
} // namespace lockstep::cpu::onednn
