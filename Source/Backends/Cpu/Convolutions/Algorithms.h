// The algorithms for a convolution. All but the last return null for a convolution that they cannot do, or do slowly.
#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
/// These two require floats and a single group.
std::unique_ptr<Kernel> MakeWinogradConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeDirectConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction);

/// Handles any convolution, as a matrix product with unrolled patches (im2col).
std::unique_ptr<Kernel> MakePatchConvolution(const ir::Convolution& convolution, const ir::Instruction& instruction);

inline size_t ImageCount(const ir::Instruction& instruction, const KernelCall& call)
{
    return std::max(instruction.inputs[0].Rows(call.rows), instruction.inputs[1].Rows(call.rows));
}
} // namespace lockstep::cpu
