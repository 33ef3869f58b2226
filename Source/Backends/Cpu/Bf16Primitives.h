// What the kernels of mixed precision share.
#pragma once

#include "Backends/Cpu/Parallel.h"
#include "Backends/RoundedOperands.h"

#include <dnnl.hpp>

#include <map>

namespace lockstep::cpu::bf16
{
using dnnl::memory;

const dnnl::engine& CpuEngine();

/// Primitives take their scratchpad from the workspace.
dnnl::primitive_attr WithOwnScratchpad();

inline memory::dim Signed(size_t size)
{
    return static_cast<memory::dim>(size);
}

/// A primitive, and descriptions of its arguments.
class Primitive
{
public:
    Primitive() = default;
    Primitive(const dnnl::primitive_desc_base& description, const std::vector<std::pair<int, memory::desc>>& arguments);

    size_t ScratchBytes() const { return m_scratchBytes; }

    /// The addresses are in the order of the arguments.
    void Run(std::initializer_list<void*> addresses, void* scratch, dnnl::stream& stream) const;

private:
    dnnl::primitive m_primitive;
    size_t m_scratchBytes = 0;
    std::vector<memory> m_memories; // The scratchpad is the last.
    std::vector<dnnl_exec_arg_t> m_arguments;
};

/// A kernel that has a `Pass` for each count of rows and of threads, since oneDNN builds both into a primitive.
template <typename Pass>
class PassKernel final : public Kernel
{
public:
    explicit PassKernel(const ir::Instruction& instruction)
        : m_instruction(instruction), m_operands(instruction, DeviceDescriptor::CPUDevice()), m_stream(CpuEngine())
    {
    }

    void Run(const KernelCall& call) override
    {
        const std::vector<ir::Type>& inputs = m_instruction.inputs;
        const std::pair key(std::max(inputs[0].Rows(call.rows), inputs[1].Rows(call.rows)), CurrentWorker().Threads());
        constexpr size_t mostPasses = 256;
        if (m_passes.size() == mostPasses && !m_passes.contains(key))
            m_passes.clear();
        const ComputeScope scope(key.second);
        try
        {
            m_passes.try_emplace(key, m_instruction, call.rows).first->second.Run(call, m_operands, m_stream);
        }
        catch (const dnnl::error& error)
        {
            ThrowRuntimeError("oneDNN failed in mixed precision: {}", error.what());
        }
    }

private:
    const ir::Instruction& m_instruction;
    RoundedOperands m_operands;
    dnnl::stream m_stream;
    std::map<std::pair<size_t, size_t>, Pass> m_passes;
};

std::unique_ptr<Kernel> MakeProduct(const ir::Instruction& instruction);

/// Null for a geometry for which oneDNN has no tuned code.
std::unique_ptr<Kernel> MakeConvolution(const ir::Instruction& instruction);
} // namespace lockstep::cpu::bf16
