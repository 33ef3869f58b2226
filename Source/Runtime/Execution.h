// One use of a plan at a time: its kernels, its arena and the addresses that are bound to it.
#pragma once

#include "Backends/Backend.h"
#include "Backends/Gpu/Replayer.h"
#include "Compiler/Plan.h"

namespace lockstep
{
/// The back end that computes on `device`.
const Backend& BackendFor(const DeviceDescriptor& device);

/// Answers a plan's calls to a program's own functions.
class Callee
{
public:
    virtual void Call(const ir::External& external, const KernelCall& call) = 0;

protected:
    ~Callee() = default;
};

/// Once it has seen its largest minibatch, it allocates nothing.
class Execution
{
public:
    /// The plan and the callee must outlive it.
    Execution(const compiler::Plan& plan, const Backend& backend, Callee* callee = nullptr);

    /// Lays out the arena, which loses the values in it.
    void SetRows(ir::RowCounts rows);

    void BindInput(size_t slot, const void* memory) { m_addresses[slot] = const_cast<void*>(memory); }
    void BindGradient(size_t index, void* memory) { m_addresses[m_plan.GradientBuffer(index)] = memory; }

    /// Runs the steps from `begin` up to `end` or, on a GPU, queues them.
    void Run(size_t begin, size_t end);

    const void* Output(size_t index) const { return m_addresses[m_plan.outputs[index]]; }

private:
    void RunKernels(size_t begin, size_t end);
    void Enqueue(size_t begin, size_t end);
    KernelCall CallOf(const compiler::Step& step);

    const compiler::Plan& m_plan;
    Callee* m_callee;
    std::vector<std::unique_ptr<Kernel>> m_kernels; // Null for the callee's steps.
    std::vector<size_t> m_rows;
    std::vector<void*> m_addresses;
    std::vector<void*> m_operands;
    Workspace m_arena;
    Workspace m_workspace;
    std::optional<gpu::Replayer> m_replayer;
    gpu::Replayer::Key m_key;
};
} // namespace lockstep
