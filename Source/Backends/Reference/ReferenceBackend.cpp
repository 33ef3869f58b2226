#include "Backends/Reference/ReferenceBackend.h"

#include "Backends/Cpu/Kernels.h"
#include "Backends/Reference/Definitions.h"

#include <algorithm>

namespace lockstep
{
namespace
{
std::vector<double> Widen(DataType element, const void* memory, size_t count)
{
    return WithElementType(element, [&]<typename T> {
        return std::vector<double>(static_cast<const T*>(memory), static_cast<const T*>(memory) + count);
    });
}

void Narrow(const std::vector<double>& values, DataType element, void* memory)
{
    WithElementType(element, [&]<typename T> { std::copy(values.begin(), values.end(), static_cast<T*>(memory)); });
}

class ReferenceKernel final : public Kernel
{
public:
    explicit ReferenceKernel(const ir::Instruction& instruction) : m_instruction(instruction) {}

    void Run(const KernelCall& call) override
    {
        reference::Operands operands{{}, {}, call.rows};
        for (size_t i = 0; i < call.inputs.size(); ++i)
        {
            const ir::Type& type = m_instruction.inputs[i];
            const size_t rows = i == 0 && IsDelay() ? RowsNamed(call) : type.Rows(call.rows);
            operands.inputs.push_back({type, rows, Widen(type.element, call.inputs[i], rows * type.RowSize())});
        }
        for (const ir::Type& type : m_instruction.outputs)
            operands.outputs.push_back({type, type.Rows(call.rows), std::vector<double>(type.Size(call.rows))});

        m_instruction.Visit([&](const auto& operation) { reference::Define(operation, operands); });

        for (size_t i = 0; i < call.outputs.size(); ++i)
            Narrow(operands.outputs[i].elements, m_instruction.outputs[i].element, call.outputs[i]);
    }

private:
    bool IsDelay() const
    {
        const auto* gather = std::get_if<ir::GatherRows>(&m_instruction.operation);
        return gather && gather->delay != 0;
    }

    // The number of source rows that the indices reach. In a scan, a delay reads beyond the rows of the current step.
    size_t RowsNamed(const KernelCall& call) const
    {
        const std::span indices(call.Input<double>(1), m_instruction.inputs[1].Rows(call.rows));
        return static_cast<size_t>(std::ranges::max(indices) + 1);
    }

    const ir::Instruction& m_instruction;
};

class Reference final : public Backend
{
public:
    DeviceDescriptor Device() const override { return DeviceDescriptor::CPUDevice(); }

    std::unique_ptr<Kernel> Prepare(const ir::Instruction& instruction) const override
    {
        return std::make_unique<ReferenceKernel>(instruction);
    }

    // Quantization is defined in terms of the element type, so there is no separate version in double.
    void Pack(const PackCall& call) const override { cpu::Pack(call); }
    void Unpack(const UnpackCall& call) const override { cpu::Unpack(call); }

    void Update(const UpdateCall& call) const override
    {
        std::vector<double> weights = Widen(call.element, call.weights, call.count);
        std::vector<double> state = Widen(call.element, call.state, call.count * TraitsOf(call.rule).stateCount);
        const std::vector<double> gradients = Widen(call.element, call.gradients, call.count);
        const std::vector<double> noise = Widen(call.element, call.noise, call.noise ? call.count : 0);
        const UpdateTensors<double> tensors{weights.data(), gradients.data(), state.data(),
                                            call.noise ? noise.data() : nullptr, call.count};
        MarkNonFinite(call);
        UpdateCall settled = call;
        const UpdateCoefficients<double>& coefficients = settled.coefficients;
        const auto total = [&]<UpdateSum Sum> {
            double sum = 0;
            for (size_t i = 0; i < call.count; ++i)
                sum += UpdateTerm<Sum>(coefficients, tensors, i);
            return sum;
        };
        if (!settled.ApplySums([&](UpdateSum sum) {
                if (sum == UpdateSum::Squares)
                    return total.operator()<UpdateSum::Squares>();
                return sum == UpdateSum::AdaGradMultipliers ? total.operator()<UpdateSum::AdaGradMultipliers>()
                                                            : total.operator()<UpdateSum::RmsPropMultipliers>();
            }))
            return;
        WithUpdateRule(call.rule, [&]<UpdateRule Rule> {
            for (size_t i = 0; i < call.count; ++i)
                UpdateWeight<Rule, false>(coefficients, tensors, i);
        });
        Narrow(weights, call.element, call.weights);
        Narrow(state, call.element, call.state);
    }

    void ScaleAndAdd(DataType element, size_t count, double targetScale, void* target,
                     const void* source) const override
    {
        std::vector<double> sums = source ? Widen(element, source, count) : std::vector<double>(count);
        const std::vector<double> old = Widen(element, target, count);
        for (size_t i = 0; i < count; ++i)
            sums[i] += targetScale * old[i];
        Narrow(sums, element, target);
    }
};
} // namespace

const Backend& ReferenceBackend()
{
    static const Reference backend;
    return backend;
}
} // namespace lockstep
