// Building and inspecting functions. Forward.cpp runs them.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Graph/Executables.h"
#include "Graph/PrimitiveFunction.h"

namespace lockstep
{
class CompositeFunction final : public CNTK::Function
{
public:
    CompositeFunction(const FunctionPtr& root, const std::wstring& name)
        : Function({}, {}, root, name, L"CompositeFunction")
    {
        m_executables = std::make_unique<Executables>();
    }

    const std::wstring& OpName() const override
    {
        static const std::wstring name = L"CompositeFunctionOpName";
        return name;
    }
};
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
namespace
{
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
} // namespace

Function::Function(std::vector<Variable> inputs, Dictionary attributes, FunctionPtr rootFunction, std::wstring name,
                   const std::wstring& uidPrefix)
    : m_inputs(std::move(inputs)), m_attributes(std::move(attributes)), m_rootFunction(std::move(rootFunction)),
      m_name(std::move(name)), m_uid(CurrentWorker().NewUid(uidPrefix))
{
}

Function::~Function()
{
    // Letting each function destroy its operands' owners would overflow the stack in a very deep graph.
    std::vector<Variable> operands = std::move(m_inputs);
    while (!operands.empty())
    {
        const FunctionPtr owner = std::move(Access::Owner(operands.back()));
        operands.pop_back();
        if (owner.use_count() == 1)
        {
            operands.insert(operands.end(), owner->m_inputs.begin(), owner->m_inputs.end());
            owner->m_inputs.clear();
        }
    }
}

FunctionPtr Function::RootFunction() const
{
    return m_rootFunction ? m_rootFunction : std::const_pointer_cast<Function>(shared_from_this());
}

std::vector<Variable> Function::Inputs(bool pythonOperandOrder) const
{
    if (pythonOperandOrder)
        ThrowNotSupportedYet("listing inputs in the order of CNTK's Python API");
    if (IsPrimitive())
        return m_inputs;
    std::vector<Variable> leaves = Dependencies(Outputs());
    std::erase_if(leaves, [](const Variable& variable) { return variable.IsOutput(); });
    return leaves;
}

std::vector<Variable> Function::Arguments(bool rowMajor) const
{
    return Distinct<Variable>(Inputs(rowMajor),
                              [](const Variable& input) { return !input.IsParameter() && !input.IsConstant(); });
}

std::vector<Parameter> Function::Parameters() const
{
    return Distinct<Parameter>(Inputs(), [](const Variable& input) { return input.IsParameter(); });
}

std::vector<Constant> Function::Constants() const
{
    return Distinct<Constant>(Inputs(), [](const Variable& input) { return input.IsConstant(); });
}

std::vector<Variable> Function::Outputs() const
{
    const FunctionPtr root = RootFunction();
    std::vector<Variable> outputs = root->m_outputs;
    for (Variable& output : outputs)
        if (output.IsOutput() && !output.Owner())
            Access::Owner(output) = root;
    return outputs;
}

Variable Function::Output() const
{
    const std::vector<Variable> outputs = Outputs();
    if (outputs.size() != 1)
        ThrowRuntimeError("{} has {} outputs: pick one from Outputs()", Describe(*this), outputs.size());
    return outputs.front();
}

std::wstring Function::AsString(bool /*doNotInferOutputs*/) const
{
    const auto list = [](const std::vector<Variable>& variables) {
        std::wstring text;
        for (const Variable& variable : variables)
            text += (text.empty() ? L"" : L", ") + variable.AsString();
        return text;
    };
    const std::wstring kind = IsComposite() ? L"Composite(" + m_rootFunction->OpName() + L")" : OpName();
    return kind + L": " + list(Arguments()) + L" -> " + list(Outputs());
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): CNTK's signature
FunctionPtr Function::ReplacePlaceholders(const std::unordered_map<Variable, Variable>& /*placeholderReplacements*/)
{
    ThrowNotSupportedYet("ReplacePlaceholders");
}

FunctionPtr AsComposite(const FunctionPtr& rootFunction, const std::wstring& name)
{
    if (!rootFunction)
        ThrowInvalidArgument("AsComposite: the function is null");
    return rootFunction->IsComposite() ? rootFunction : std::make_shared<CompositeFunction>(rootFunction, name);
}

FunctionPtr Combine(const std::vector<Variable>& operands, const std::wstring& name)
{
    return AsComposite(std::make_shared<PrimitiveFunction>(operands, name), name);
}
} // namespace CNTK
