// The values of parameters and constants in a checkpoint, by their index in a list.

#include "Serialization/StoredValues.h"

#include "Serialization/Entries.h"

namespace lockstep
{
using CNTK::NDArrayView;
using CNTK::Variable;

std::vector<Variable> Writable(std::vector<Variable> variables)
{
    std::erase_if(variables, [](const Variable& variable) {
        return !(variable.IsParameter() || variable.IsConstant()) || variable.GetValue()->IsReadOnly() ||
               variable.GetValue()->IsSparse();
    });
    return variables;
}

void StoreValue(Dictionary& saved, const std::vector<Variable>& variables, size_t index)
{
    saved[std::to_wstring(index)] = *variables[index].GetValue();
}

void CheckValues(const Dictionary& saved, const std::vector<Variable>& variables)
{
    for (size_t i = 0; i < variables.size(); ++i)
    {
        if (!saved.Contains(std::to_wstring(i)))
            continue;
        const auto& value = Entry<NDArrayView>(saved, std::to_wstring(i));
        if (value.Shape() != variables[i].GetValue()->Shape() || value.GetDataType() != variables[i].GetDataType())
            ThrowRuntimeError("{} was saved in the place of {}", Describe(value), Describe(variables[i]));
    }
}

void RestoreValues(const Dictionary& saved, const std::vector<Variable>& variables)
{
    for (size_t i = 0; i < variables.size(); ++i)
    {
        if (!saved.Contains(std::to_wstring(i)))
            continue;
        const CNTK::NDArrayViewPtr value = Entry<NDArrayView>(saved, std::to_wstring(i)).Alias();
        if (variables[i].IsParameter())
            CNTK::Parameter(variables[i]).SetValue(value);
        else
            CNTK::Constant(variables[i]).SetValue(value);
    }
}
} // namespace lockstep
