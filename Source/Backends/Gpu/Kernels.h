// The GPU kernel for each operation. They run with the GPU's lock held.
#pragma once

#include "Backends/Gpu/GpuBackend.h"
#include "Backends/Gpu/Sources.h"

namespace lockstep::gpu
{
/// Kernels loop over what is beyond this.
constexpr size_t MostBlocks = size_t{1} << 16;

struct Target
{
    const GpuBackend& backend;
    const ir::Instruction& instruction;
};

std::unique_ptr<Kernel> MakeKernel(const ir::Fused& fused, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Iota& iota, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Random& random, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Convert& convert, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Transpose& transpose, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Splice& splice, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Gather& gather, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::ScatterAdd& scatter, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::GatherRows& gather, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::ScatterRows& scatter, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::TopK& top, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Alignment& alignment, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::MatMul& product, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Convolution& convolution, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Pool& pool, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::PoolGradient& gradient, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::Unpool& unpool, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::RegionPool& pool, const Target& target);
std::unique_ptr<Kernel> MakeKernel(const ir::RegionPoolGradient& gradient, const Target& target);

/// Whether a product or convolution is to round its operands. It warns once if the GPU cannot.
bool UsesBFloat16(const Target& target);

std::unique_ptr<Kernel> KernelFrom(std::function<void(const KernelCall&)> run);

/// Runs an EachElement kernel over `space`. Its pointers are the instruction's inputs and then its outputs.
std::unique_ptr<Kernel> KernelOver(const ir::Type& space, const Target& target, const std::string& source);

std::vector<void*> InputsAndOutputs(const KernelCall& call);
} // namespace lockstep::gpu
