// Making and inspecting functions.
#include "Base/Worker.h"
#include "Graph/Loops.h"
#include "Graph/PrimitiveFunction.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
namespace
{
constexpr const wchar_t* CustomAttributes = L"customAttributes";

template <typename Kind>
std::vector<Kind> Distinct(const std::vector<Variable>& variables, bool (*wanted)(const Variable&))
{
    std::vector<Kind> found;
    std::unordered_set<Variable> seen;
    for (const Variable& variable : variables)
        if (wanted(variable) && seen.insert(variable).second)
            found.emplace_back(variable);
    return found;
}

bool IsOwn(const Variable& output)
{
    return output.IsOutput() && !output.Owner();
}

std::wstring Listed(const std::vector<Variable>& variables)
{
    std::wstring text;
    for (const Variable& variable : variables)
        text += (text.empty() ? L"" : L", ") + variable.AsString();
    return text;
}
} // namespace

const int Function::MaxNumOutputs;

Function::Function(std::vector<Variable> inputs, Dictionary attributes, FunctionPtr rootFunction, std::wstring name,
                   const std::wstring& uidPrefix)
    : m_inputs(std::move(inputs)), m_attributes(std::move(attributes)), m_rootFunction(std::move(rootFunction)),
      m_name(std::move(name)), m_uid(CurrentWorker().NewUid(uidPrefix))
{
    for (const Variable& input : m_inputs)
        if (IsOwn(input))
            ThrowInvalidArgument("{} belongs to no function: take it from Outputs()", Describe(input));
}

Function::Function(const std::vector<Variable>& inputs, const Dictionary& functionConfig, const std::wstring& name)
    : Function(inputs, functionConfig, nullptr, name, L"UserDefinedFunction")
{
}

Function::Function(const std::vector<Variable>& inputs, const std::wstring& name) : Function(inputs, Dictionary(), name)
{
}

Function::~Function()
{
    // Letting each function destroy its operands' owners would overflow the stack in a very deep graph.
    static thread_local std::vector<Variable>* doomed = nullptr;
    m_outputs.clear();
    if (doomed)
    {
        std::ranges::move(m_inputs, std::back_inserter(*doomed));
        return;
    }
    doomed = &m_inputs;
    while (!m_inputs.empty())
    {
        const Variable last = std::move(m_inputs.back());
        m_inputs.pop_back();
    }
    doomed = nullptr;
}

const std::wstring& Function::OpName() const
{
    static const std::wstring name = L"UserFunction";
    return name;
}

FunctionPtr Function::RootFunction() const
{
    return m_rootFunction ? m_rootFunction : HandleOf(*this);
}

std::vector<Variable> Function::Inputs(bool pythonOperandOrder) const
{
    if (IsComposite())
    {
        std::vector<Variable> leaves = Dependencies(Outputs(), {.pythonOrder = pythonOperandOrder});
        std::erase_if(leaves, [](const Variable& variable) { return variable.IsOutput(); });
        return leaves;
    }
    const auto isSwapped = [&] {
        const auto* builtIn = dynamic_cast<const BuiltInFunction*>(this);
        return builtIn && builtIn->SwapsOperandsInPython();
    };
    std::vector<Variable> operands = m_inputs;
    for (Variable& operand : operands)
        if (!m_loop.expired() && operand.Owner())
            Access::Owner(operand) = HandleOf(*operand.Owner());
    if (pythonOperandOrder && operands.size() == 2 && isSwapped())
        std::swap(operands[0], operands[1]);
    return operands;
}

std::vector<Variable> Function::Arguments(bool rowMajor) const
{
    return Distinct<Variable>(Inputs(rowMajor), IsArgument);
}

std::vector<Variable> Function::Placeholders() const
{
    return Distinct<Variable>(Inputs(), [](const Variable& input) { return input.IsPlaceholder(); });
}

std::vector<Parameter> Function::Parameters() const
{
    return Distinct<Parameter>(Inputs(), [](const Variable& input) { return input.IsParameter(); });
}

std::vector<Constant> Function::Constants() const
{
    return Distinct<Constant>(Inputs(), [](const Variable& input) { return input.IsConstant(); });
}

std::vector<Variable>& Function::RawOutputs() const
{
    if (m_rootFunction)
        return m_rootFunction->RawOutputs();
    if (!m_outputs.empty())
        return m_outputs;
    if (m_isInferring)
        ThrowLogicError("InferOutputs of {} asked for the outputs that it is to make", ToUtf8(OpName()));

    std::vector<Variable> outputs;
    {
        m_isInferring = true;
        const std::shared_ptr<bool> reset(&m_isInferring, [](bool* flag) { *flag = false; });
        const_cast<Function*>(this)->InferOutputs(outputs);
    }
    if (outputs.empty())
        ThrowLogicError("InferOutputs of {} must add an OutputVariable", ToUtf8(OpName()));
    for (size_t i = 0; i < outputs.size(); ++i)
        if (IsOwn(outputs[i]))
            Access::Fields(outputs[i]).uid = m_uid + L"_Output_" + std::to_wstring(i);
    return m_outputs = std::move(outputs);
}

std::vector<Variable> Function::Outputs() const
{
    std::vector<Variable> outputs = RawOutputs();
    for (Variable& output : outputs)
        if (IsOwn(output))
            Access::Owner(output) = RootFunction();
    return outputs;
}

Variable Function::Output() const
{
    const std::vector<Variable> outputs = Outputs();
    if (outputs.size() != 1)
        ThrowRuntimeError("{} has {} outputs: pick one from Outputs()", Describe(*this), outputs.size());
    return outputs.front();
}

std::wstring Function::AsString(bool doNotInferOutputs) const
{
    const std::wstring kind = IsComposite() ? L"Composite(" + m_rootFunction->OpName() + L")" : OpName();
    const bool isUnknown = doNotInferOutputs && IsPrimitive() && m_outputs.empty();
    return kind + L": " + Listed(Arguments()) + L" -> " + (isUnknown ? L"Unknown" : Listed(RawOutputs()));
}

void Function::SetName(const std::wstring& name)
{
    if (!m_name.empty() && !Internal::IsRenamingFunctionsAllowed())
        ThrowInvalidArgument("SetName: the function is already named '{}': use Alias", ToUtf8(m_name));
    m_name = name;
}

Dictionary& Function::GetCustomAttributes()
{
    if (!m_attributes.Contains(CustomAttributes))
        ResetCustomAttributes();
    return m_attributes[CustomAttributes].Value<Dictionary>();
}

void Function::ResetCustomAttributes()
{
    m_attributes[CustomAttributes] = Dictionary();
}

size_t Function::CurrentVersion() const
{
    return 1;
}
} // namespace CNTK
