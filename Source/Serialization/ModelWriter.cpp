#include "Graph/BlockFunction.h"
#include "Graph/CompositeFunction.h"
#include "Serialization/ModelFormat.h"
#include "Serialization/OperatorNumbers.h"

#include <algorithm>

namespace lockstep
{
namespace
{
using CNTK::DictionaryValue;
using List = std::vector<DictionaryValue>;

Dictionary Header(const wchar_t* type, size_t version, const std::wstring& uid, const std::wstring& name)
{
    Dictionary entry;
    entry.Add(L"type", type, L"version", version, L"uid", uid);
    if (!name.empty())
        entry[L"name"] = name;
    return entry;
}

// Each function comes after those that it uses, except in a recurrence. There, as CNTK expects, a
// placeholder stands in among the leaves for each output that is used before it is defined.
class ModelWriter
{
public:
    explicit ModelWriter(Values values) : m_values(values) {}

    Dictionary Write(const CNTK::Function& composite) &&
    {
        Dictionary model = WriteGraph(composite);
        model[L"inputs"] = std::move(m_leafEntries);
        model[L"primitive_functions"] = std::move(m_functionEntries);
        return model;
    }

private:
    // Parts of a graph that were loaded from different files, or from one file twice, may have the same uid.
    std::wstring Unique(const std::wstring& wanted)
    {
        std::wstring uid = wanted;
        while (!m_uids.insert(uid).second)
            uid = wanted + L"_" + std::to_wstring(++m_renamed);
        return uid;
    }

    Dictionary WriteGraph(const CNTK::Function& composite)
    {
        const FunctionPtr root = composite.RootFunction();
        for (const FunctionPtr& function : FunctionsOf(root->Inputs()))
            if (function != root)
                WriteFunction(*function);
        Dictionary entry = Header(L"CompositeFunction", CompositeVersion, composite.Uid(), composite.Name());
        entry[L"root"] = WriteFunction(*root);
        return entry;
    }

    std::wstring WriteFunction(const CNTK::Function& function)
    {
        const std::wstring uid = UidOf(function);
        if (!m_written.insert(&function).second)
            return uid;
        Dictionary entry = IsUserFunction(function) ? UserEntry(function, uid) : BuiltInEntry(function, uid);
        List operands;
        for (const Variable& operand : function.Inputs())
            operands.emplace_back(UidOf(operand));
        entry[L"inputs"] = std::move(operands);
        m_functionEntries.emplace_back(std::move(entry));

        const std::vector<Variable> outputs = function.Outputs();
        for (size_t i = 0; i < outputs.size(); ++i)
            m_variables.emplace(outputs[i], uid + std::wstring(OutputInfix) + std::to_wstring(i));
        return uid;
    }

    Dictionary BuiltInEntry(const CNTK::Function& function, const std::wstring& uid)
    {
        const auto* block = dynamic_cast<const BlockFunction*>(&function);
        const size_t number = block ? BlockNumber : OperatorNumber(function.OpName());
        const bool isNumbered = number < NumberedOperators.size();
        Dictionary entry = isNumbered ? Header(L"PrimitiveFunction", PrimitiveVersion, uid, function.Name())
                                      : Header(NamedOperatorType, NamedOperatorVersion, uid, function.Name());
        entry[L"attributes"] = function.Attributes();
        entry[L"op"] = isNumbered ? DictionaryValue(number) : DictionaryValue(function.OpName());
        if (!block)
            return entry;

        entry[L"block_function_composite"] = WriteGraph(*block->Body());
        entry[L"block_function_op_name"] = block->OpName();
        List placeholders;
        List operands;
        for (const auto& [placeholder, operand] : block->Mapping())
            if (m_variables.contains(placeholder)) // CNTK cannot load one that the body does not use.
            {
                placeholders.emplace_back(UidOf(placeholder));
                operands.emplace_back(UidOf(operand));
            }
        entry[L"block_function_composite_arguments_map_keys"] = std::move(placeholders);
        entry[L"block_function_composite_arguments_map_values"] = std::move(operands);
        return entry;
    }

    static Dictionary UserEntry(const CNTK::Function& function, const std::wstring& uid)
    {
        const FunctionImpl& impl = FunctionImpl::Of(function);
        Dictionary native;
        native.Add(L"type", L"NativeUserDefinedFunction", L"version", UserFunctionVersion, L"op", function.OpName(),
                   L"module", impl.ModuleName(), L"deserialize_method", impl.DeserializeMethodName(),
                   L"user_defined_state", function.Serialize());
        Dictionary entry = Header(L"UserDefinedFunction", UserFunctionVersion, uid, function.Name());
        entry.Add(L"native", true, L"user_defined_state", native);
        return entry;
    }

    std::wstring UidOf(const CNTK::Function& function)
    {
        std::wstring& uid = m_functions[&function];
        return uid.empty() ? uid = Unique(function.Uid()) : uid;
    }

    std::wstring UidOfOutput(const Variable& output)
    {
        return UidOf(*output.Owner()) + std::wstring(OutputInfix) + std::to_wstring(OutputIndex(output));
    }

    std::wstring UidOf(const Variable& variable)
    {
        if (m_variables.contains(variable))
            return m_variables.at(variable);
        const std::wstring uid = m_variables[variable] =
            variable.IsOutput() ? UidOfOutput(variable) : Unique(variable.Uid());
        const CNTK::VariableKind kind = variable.IsOutput() ? CNTK::VariableKind::Placeholder : variable.Kind();
        Dictionary entry = Header(L"Variable", VariableVersion, uid, variable.Name());
        entry.Add(L"kind", static_cast<size_t>(kind), L"data_type", static_cast<size_t>(variable.GetDataType()),
                  L"shape", variable.Shape(), L"dynamic_axis",
                  List(variable.DynamicAxes().begin(), variable.DynamicAxes().end()), L"is_sparse", variable.IsSparse(),
                  L"needs_gradient", variable.NeedsGradient());
        if (IsStored(variable))
            entry[L"value"] = StoredTensor(variable.GetValue(), m_values);
        m_leafEntries.emplace_back(std::move(entry));
        return uid;
    }

    Values m_values;
    List m_leafEntries;
    List m_functionEntries;
    std::unordered_map<Variable, std::wstring> m_variables;
    std::unordered_map<const CNTK::Function*, std::wstring> m_functions;
    std::unordered_set<const CNTK::Function*> m_written;
    std::unordered_set<std::wstring> m_uids;
    size_t m_renamed = 0;
};
} // namespace

Dictionary WriteModel(const CNTK::Function& composite, Values values)
{
    return ModelWriter(values).Write(composite);
}

Dictionary CompositeFunction::Serialize() const
{
    return WriteModel(*this, Values::Copied);
}

size_t CompositeFunction::CurrentVersion() const
{
    return CompositeVersion;
}
} // namespace lockstep
