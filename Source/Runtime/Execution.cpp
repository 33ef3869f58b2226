#include "Runtime/Execution.h"

#include "Backends/Cpu/CpuBackend.h"
#include "Base/Arithmetic.h"

#include <bit>
#include <utility>

namespace lockstep
{
const Backend& BackendFor(const DeviceDescriptor& device)
{
    if (IsGpu(device))
        return GpuBackend::Of(device);
    return CpuBackend();
}

Execution::Execution(const compiler::Plan& plan, const Backend& backend, Callee* callee)
    : m_plan(plan), m_callee(callee), m_addresses(plan.SlotBuffer(plan.slots.size())), m_arena(backend.Device()),
      m_workspace(backend.Device())
{
    if (IsGpu(backend.Device()))
        m_replayer.emplace(GpuBackend::Of(backend.Device()));
    for (const compiler::Step& step : plan.steps)
        m_kernels.push_back(std::holds_alternative<ir::External>(step.instruction.operation)
                                ? nullptr
                                : backend.Prepare(step.instruction));
}

void Execution::SetRows(ir::RowCounts rows)
{
    m_rows.assign(rows.begin(), rows.end());
    const auto bytesOf = [&](const compiler::Slot& slot) {
        return RoundUp(slot.rowBytes * (slot.layout == ir::NoLayout ? 1 : rows[slot.layout]), Storage::Alignment);
    };
    size_t bytes = 0;
    for (const compiler::Slot& slot : m_plan.slots)
        bytes += bytesOf(slot);
    std::byte* next = m_arena.Reserve(bytes);
    for (size_t i = 0; i < m_plan.slots.size(); next += bytesOf(m_plan.slots[i++]))
        m_addresses[m_plan.SlotBuffer(i)] = next;
}

void Execution::Run(size_t begin, size_t end)
{
    // A GPU's graph cannot hold a program's own code, so each stretch between calls is replayed separately.
    for (size_t i = begin; i < end; ++i)
        if (const auto* external = std::get_if<ir::External>(&m_plan.steps[i].instruction.operation))
        {
            RunKernels(std::exchange(begin, i + 1), i);
            m_callee->Call(*external, CallOf(m_plan.steps[i]));
        }
    RunKernels(begin, end);
}

void Execution::RunKernels(size_t begin, size_t end)
{
    if (!m_replayer || begin == end)
        return Enqueue(begin, end);
    m_key = {begin, end, std::bit_cast<uintptr_t>(m_workspace.Data())};
    m_key.insert(m_key.end(), m_rows.begin(), m_rows.end());
    for (void* address : m_addresses)
        m_key.push_back(std::bit_cast<uintptr_t>(address));
    m_replayer->Run(m_key, [&] { Enqueue(begin, end); });
}

void Execution::Enqueue(size_t begin, size_t end)
{
    for (size_t i = begin; i < end; ++i)
        m_kernels[i]->Run(CallOf(m_plan.steps[i]));
}

KernelCall Execution::CallOf(const compiler::Step& step)
{
    m_operands.clear();
    for (const auto* buffers : {&step.inputs, &step.outputs})
        for (const compiler::Buffer buffer : *buffers)
            m_operands.push_back(m_addresses[buffer]);
    const std::span<void* const> operands = m_operands;
    return {operands.first(step.inputs.size()), operands.last(step.outputs.size()), m_rows, &m_workspace};
}
} // namespace lockstep
