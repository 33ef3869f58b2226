// The CPU kernel for each operation.
#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
std::unique_ptr<Kernel> MakeKernel(const ir::Fused& fused, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Iota& iota, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Random& random, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Convert& convert, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Transpose& transpose, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Splice& splice, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Gather& gather, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::ScatterAdd& scatter, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::GatherRows& gather, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::ScatterRows& scatter, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::TopK& top, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Alignment& alignment, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::MatMul& product, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Convolution& convolution, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Pool& pool, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::PoolGradient& gradient, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::Unpool& unpool, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::RegionPool& pool, const ir::Instruction& instruction);
std::unique_ptr<Kernel> MakeKernel(const ir::RegionPoolGradient& gradient, const ir::Instruction& instruction);

/// A kernel that calls `body.operator()<T>(call)` with the element type of the instruction's result.
template <typename Body>
std::unique_ptr<Kernel> KernelFrom(const ir::Instruction& instruction, Body body)
{
    struct Adapter final : Kernel
    {
        Adapter(DataType element, Body body) : element(element), body(std::move(body)) {}

        void Run(const KernelCall& call) override
        {
            WithElementType(element, [&]<typename T> { body.template operator()<T>(call); });
        }

        DataType element;
        Body body;
    };
    return std::make_unique<Adapter>(instruction.outputs[0].element, std::move(body));
}
} // namespace lockstep::cpu
