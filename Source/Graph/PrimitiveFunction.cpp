#include "Graph/PrimitiveFunction.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// Constants take the type of the other operands.
DataType CommonElementType(const OpUse& use)
{
    const auto first = std::ranges::find_if_not(use.operands, &Variable::IsConstant);
    const DataType type = (first == use.operands.end() ? use.operands.front() : *first).GetDataType();
    for (const Variable& operand : use.operands)
        if (!operand.IsConstant() && operand.GetDataType() != type)
            use.Refuse("one operand is Float and another is Double");
    return type;
}

std::vector<Axis> CommonDynamicAxes(const OpUse& use)
{
    std::vector<Axis> axes;
    for (const Variable& operand : use.operands)
    {
        if (axes.empty())
            axes = operand.DynamicAxes();
        else if (!operand.DynamicAxes().empty() && operand.DynamicAxes() != axes)
            use.Refuse(
                "operands with different dynamic axes are not supported yet: declare the inputs with the same ones");
    }
    return axes;
}
} // namespace

PrimitiveFunction::PrimitiveFunction(const Operator& op, std::vector<Variable> operands, Dictionary attributes,
                                     const std::wstring& name)
    : Function(std::move(operands), std::move(attributes), nullptr, name, op.name), m_operator(&op), m_opName(op.name)
{
    const OpUse use = Use();
    for (const Variable& operand : m_inputs)
    {
        const NDShape& shape = operand.Shape();
        if (shape.IsUnknown() || shape.HasFreeDimension() || (operand.IsInput() && shape.HasInferredDimension()))
            ThrowNotSupportedYet(
                fmt::format("an operand whose shape depends on the data, such as {},", Describe(operand)));
    }
    const DataType type = CommonElementType(use);
    std::vector<Axis> dynamicAxes = CommonDynamicAxes(use);
    const NDShape shape = op.outputShape(use);
    if (std::ranges::any_of(m_inputs, [](const Variable& operand) { return operand.Shape().HasInferredDimension(); }))
        use.Refuse("a dimension cannot be inferred from these operands: give it in full");

    const auto& fields = Access::FieldsPointer(m_outputs.emplace_back()) =
        std::make_shared<VariableFields>(CNTK::VariableKind::Output, shape, type, name, m_uid + L"_Output_0");
    fields->dynamicAxes = std::move(dynamicAxes);
    fields->needsGradient = std::ranges::any_of(m_inputs, &Variable::NeedsGradient);
}

PrimitiveFunction::PrimitiveFunction(std::vector<Variable> operands, const std::wstring& name)
    : Function(std::move(operands), {}, nullptr, name, L"Combine"), m_opName(L"Combine")
{
    if (m_inputs.empty() || !std::ranges::all_of(m_inputs, &Variable::IsInitialized))
        ThrowInvalidArgument("Combine needs one or more variables, and none may be default-constructed");
    m_outputs = m_inputs;
}

FunctionPtr Apply(const Operator& op, std::vector<Variable> operands, Dictionary attributes, const std::wstring& name)
{
    return AsComposite(std::make_shared<PrimitiveFunction>(op, std::move(operands), std::move(attributes), name), name);
}

std::vector<Variable> Dependencies(const std::vector<Variable>& roots)
{
    // A stack of our own, because an unrolled network can be deeper than the call stack.
    struct Visit
    {
        const Variable* variable;
        bool operandsAreDone;
    };
    std::vector<Visit> stack;
    const auto push = [&](const std::vector<Variable>& variables) {
        for (size_t i = variables.size(); i-- > 0;)
            stack.push_back({&variables[i], false});
    };

    std::vector<Variable> ordered;
    std::unordered_set<Variable> seen;
    for (push(roots); !stack.empty();)
    {
        const auto [variable, operandsAreDone] = stack.back();
        stack.pop_back();
        if (operandsAreDone)
        {
            ordered.push_back(*variable);
        }
        else if (seen.insert(*variable).second)
        {
            stack.push_back({variable, true});
            if (variable->IsOutput())
                push(Access::Operands(*Access::Owner(*variable)));
        }
    }
    return ordered;
}
} // namespace lockstep
