// Rounds the operands of a product or a convolution to bfloat16, for mixed precision.
#pragma once

#include "Backends/Backend.h"
#include "Backends/GradientKernels.h"
#include "Base/Arithmetic.h"

namespace lockstep
{
class RoundedOperands
{
public:
    RoundedOperands(const ir::Instruction& instruction, const DeviceDescriptor& device)
        : m_types(instruction.inputs), m_conversions(GradientKernels::Of(device)),
          m_kept{Workspace(device), Workspace(device)}
    {
    }

    /// The number of bytes that Round needs at `room` for this operand.
    size_t Bytes(const KernelCall& call, size_t operand) const
    {
        constexpr size_t alignment = 256;
        return IsKept(call, operand) ? 0 : RoundUp(m_types[operand].Size(call.rows) * sizeof(uint16_t), alignment);
    }

    /// Returns the operand in bfloat16. In a scan, weights are rounded at the first time step and cached for the
    /// others.
    void* Round(const KernelCall& call, size_t operand, std::byte* room)
    {
        const size_t count = m_types[operand].Size(call.rows);
        const bool isKept = IsKept(call, operand);
        const bool isReady = isKept && call.iteration != 0U && m_kept.at(operand).Data();
        auto* rounded = isKept ? m_kept.at(operand).Reserve<uint16_t>(count) : reinterpret_cast<uint16_t*>(room);
        if (!isReady)
            m_conversions.Compress(DataType::Float, count, call.inputs[operand], rounded);
        return rounded;
    }

private:
    bool IsKept(const KernelCall& call, size_t operand) const { return call.iteration && !m_types[operand].HasRows(); }

    const std::vector<ir::Type>& m_types;
    const GradientKernels& m_conversions;
    std::array<Workspace, 2> m_kept;
};
} // namespace lockstep
