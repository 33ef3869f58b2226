// Helpers for the kernels that call oneDNN.
#pragma once

#include "Backends/Cpu/OneDnn/Kernels.h"
#include "Backends/Cpu/Parallel.h"
#include "Backends/RoundedOperands.h"

#include <dnnl.hpp>

#include <map>

namespace lockstep::cpu::onednn
{
using dnnl::memory;

const dnnl::engine& CpuEngine();

/// Attributes that make a primitive take its scratchpad from the caller, which passes memory from the workspace.
dnnl::primitive_attr WithOwnScratchpad();

inline memory::dim Signed(size_t size)
{
    return static_cast<memory::dim>(size);
}

/// While this object exists, all threads of the OpenMP pool flush denormal numbers to zero. oneDNN does not set that
/// mode.
class PoolScope
{
public:
    explicit PoolScope(size_t threads);
    ~PoolScope();

    PoolScope(const PoolScope&) = delete;
    PoolScope& operator=(const PoolScope&) = delete;

private:
    size_t m_threads;
};

/// A oneDNN primitive, together with the descriptions of its arguments.
class Primitive
{
public:
    Primitive() = default;
    Primitive(const dnnl::primitive_desc_base& description, const std::vector<std::pair<int, memory::desc>>& arguments);

    size_t ScratchBytes() const { return m_scratchBytes; }

    /// The addresses must be in the order of the arguments that the constructor was given.
    void Run(std::initializer_list<void*> addresses, void* scratch, dnnl::stream& stream) const;

private:
    dnnl::primitive m_primitive;
    size_t m_scratchBytes = 0;
    std::vector<memory> m_memories; // The scratchpad, if there is one, comes last.
    std::vector<dnnl_exec_arg_t> m_arguments;
};

/// A kernel that caches a `Pass` for each combination of row count and thread count, because oneDNN builds both into a
/// primitive.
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
        const PoolScope pool(key.second);
        const ComputeScope scope(key.second);
        try
        {
            m_passes.try_emplace(key, m_instruction, call.rows).first->second.Run(call, m_operands, m_stream);
        }
        catch (const dnnl::error& error)
        {
            ThrowRuntimeError("oneDNN failed: {}", error.what());
        }
    }

private:
    const ir::Instruction& m_instruction;
    RoundedOperands m_operands;
    dnnl::stream m_stream;
    std::map<std::pair<size_t, size_t>, Pass> m_passes;
};
} // namespace lockstep::cpu::onednn
