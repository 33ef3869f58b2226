#include "Execution/Invocation/UserCalls.h"

#include "Base/Errors.h"
#include "Base/Profile/Span.h"
#include "Base/Text.h"
#include "Execution/Invocation/PaddedValues.h"
#include "Execution/Vetting/Hooks.h"

#include <utility>

namespace lockstep
{
using Role = ir::External::Role;

UserCalls::UserCalls(const Executable& executable, const Backend& backend, const BoundLayouts& layouts)
    : m_executable(executable), m_backend(backend), m_device(backend.Device()), m_layouts(layouts)
{
}

void UserCalls::Release()
{
    m_states.clear();
}

const SequenceLayout& UserCalls::LayoutOf(const ir::Type& type) const
{
    return m_time && type.HasRows() ? m_step : m_layouts.Of(type);
}

void UserCalls::Call(const ir::External& external, const KernelCall& call, std::optional<size_t> time)
{
    const Executable::Call& use = m_executable.calls[external.call];
    const Span span(Activity::Compute, MayBeProfiling ? "UserFunction " + ToUtf8(use.function->OpName()) + " " +
                                                            ToUtf8(use.function->Name())
                                                      : "");
    State& state = m_states[{external.call, time.value_or(0)}];
    m_time = time;
    const size_t tokens = time ? call.rows[use.stepLayout] : 1;
    m_step.Assign(1, tokens, nullptr);
    const size_t i = external.index;
    switch (external.role)
    {
    case Role::Forward: Forward(use, state, call); break;
    case Role::Backward: Backward(use, state); break;
    case Role::OutputGradient:
    {
        const Variable output = use.function->Outputs()[i];
        state.outputGradients[output] =
            Unpacked(output, use.outputs[i], LayoutOf(use.outputs[i]), {call.inputs[1], m_device});
        break;
    }
    case Role::Output:
    {
        const Variable output = use.function->Outputs()[i];
        if (!state.outputs[output])
            ThrowLogicError("Forward of {} gave no value for {}", ToUtf8(use.function->OpName()), Describe(output));
        return CopyResult(use, output, use.outputs[i], state.outputs[output], call);
    }
    case Role::OperandGradient:
    {
        const Variable operand = use.function->Inputs()[i];
        return CopyResult(use, operand, use.operands[i], state.operandGradients[operand], call);
    }
    default: ThrowLogicError("a call of the runtime's was made to a program's own function");
    }
    ZeroBytes({call.outputs[0], m_device}, tokens * ir::Type().RowBytes());
}

void UserCalls::Forward(const Executable::Call& use, State& state, const KernelCall& call) const
{
    const std::vector<Variable> operands = use.function->Inputs();
    std::vector<ValuePtr> values(operands.size());
    for (size_t i = 0; i < operands.size(); ++i)
        values[i] = Unpacked(operands[i], use.operands[i], LayoutOf(use.operands[i]), {call.inputs[i], m_device});

    if (vetting::IsOn)
        vetting::BeforeForward(*use.function, values);

    state = {};
    std::unordered_set<Variable> retained;
    for (const Variable& output : use.function->Outputs())
    {
        state.outputs[output] = nullptr;
        if (m_executable.request.mode != Request::Mode::Inference)
            retained.insert(output);
    }
    state.backProp = FunctionImpl::Of(*use.function).Forward(values, state.outputs, m_device, retained);
}

void UserCalls::Backward(const Executable::Call& use, State& state) const
{
    ValueMap given = std::exchange(state.outputGradients, {});
    const std::vector<Variable> outputs = use.function->Outputs();
    for (size_t i = 0; i < outputs.size(); ++i)
    {
        ValuePtr& gradient = given[outputs[i]];
        if (gradient || !outputs[i].NeedsGradient())
            continue;
        const SequenceLayout& layout = LayoutOf(use.outputs[i]);
        const NDShape shape = PaddedShape(outputs[i], use.outputs[i], layout);
        gradient = std::make_shared<CNTK::Value>(std::make_shared<NDArrayView>(use.outputs[i].element, shape, m_device),
                                                 layout.Mask());
    }
    state.operandGradients.clear();
    for (const Variable& operand : use.function->Inputs())
        if (operand.NeedsGradient())
            state.operandGradients[operand] = nullptr;
    use.function->Backward(state.backProp, given, state.operandGradients);
    if (!vetting::IsOn)
        return;
    for (auto& [operand, gradient] : state.operandGradients) // The function may reuse its buffers in the check.
        gradient = gradient ? gradient->DeepClone() : nullptr;
    vetting::AfterBackward(*use.function, m_device);
}

void UserCalls::CopyResult(const Executable::Call& use, const Variable& variable, const ir::Type& type,
                           const ValuePtr& value, const KernelCall& call) const
{
    const SequenceLayout& expected = LayoutOf(type);
    const size_t bytes = expected.Rows() * type.RowBytes();
    const bool addsUp = m_time.value_or(0) != 0 && !type.HasRows(); // A weight's gradient sums over the steps.
    if (!value || bytes == 0)
        return ZeroBytes({call.outputs[0], m_device}, addsUp ? 0 : bytes);
    const NDShape shape = PaddedShape(variable, type, expected);
    const auto withoutOnes = [](std::vector<size_t> dimensions) { return std::erase(dimensions, 1), dimensions; };
    if (value->GetDataType() != type.element ||
        withoutOnes(value->Shape().Dimensions()) != withoutOnes(shape.Dimensions()))
        ThrowLogicError("{} gave {} for {}, which needs {} {}", ToUtf8(use.function->OpName()), Describe(*value),
                        Describe(variable), Describe(shape), DataTypeName(type.element));
    std::byte* packed = addsUp ? call.workspace->Reserve(bytes) : call.Output<std::byte>();
    Pack(*OnDevice(value->Data(), m_device), expected, type, packed);
    if (addsUp)
        m_backend.ScaleAndAdd(type.element, type.RowSize(), 1, call.outputs[0], packed);
}
} // namespace lockstep
