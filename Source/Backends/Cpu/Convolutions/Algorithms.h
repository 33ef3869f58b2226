// The ways to compute a convolution. All but the last are null for what they cannot do, or do badly.
#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
/// These two take floats in one group.
std::unique_ptr<Kernel> MakeWinogradConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeDirectConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction);

std::unique_ptr<Kernel> MakePatchConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction);

inline size_t ImageCount(const ir::Instruction& instruction, const KernelCall& call)
{
    return std::max(instruction.inputs[0].Rows(call.rows), instruction.inputs[1].Rows(call.rows));
}
} // namespace lockstep::cpu
