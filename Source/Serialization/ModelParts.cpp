#include "Serialization/ModelParts.h"

#include "Graph/PrimitiveFunction.h"
#include "Lockstep/Settings.h"
#include "Ops/Registry.h"
#include "Serialization/OperatorNumbers.h"

#include <algorithm>

namespace lockstep
{
namespace
{
using CNTK::VariableKind;

class StandIn final : public CNTK::Function
{
public:
    StandIn(const std::vector<Variable>& operands, const Dictionary& state, const std::wstring& name,
            std::wstring opName, size_t outputs)
        : Function(operands, state, name), m_opName(std::move(opName)), m_outputCount(outputs)
    {
    }

    const std::wstring& OpName() const override { return m_opName; }

    FunctionPtr Clone(const std::vector<Variable>& operands) override
    {
        return std::make_shared<StandIn>(operands, Attributes(), Name(), m_opName, m_outputCount);
    }

private:
    void InferOutputs(std::vector<Variable>& outputs) override
    {
        while (outputs.size() < m_outputCount)
            outputs.push_back(
                CNTK::OutputVariable(NDShape::Unknown(), DataType::Unknown, Axis::UnknownDynamicAxes(), Name()));
    }

    CNTK::BackPropStatePtr Forward(const std::vector<CNTK::ValuePtr>& /*operands*/,
                                   std::unordered_map<Variable, CNTK::ValuePtr>& /*outputs*/,
                                   const DeviceDescriptor& /*device*/,
                                   const std::unordered_set<Variable>& /*retained*/) override
    {
        ThrowLogicError("the user function '{}' was loaded only for inspection", ToUtf8(m_opName));
    }

    std::wstring m_opName;
    size_t m_outputCount;
};

// Names are limited because each output of a function copies the function's name and uid.
void CheckLength(const std::wstring& name)
{
    constexpr size_t longest = 1024;
    if (name.size() > longest)
        ThrowRuntimeError("a name has {} characters, and the limit is {}", name.size(), longest);
}

Variable ReadStoredLeaf(const Dictionary& entry, VariableKind kind, DataType type, const DeviceDescriptor& device,
                        Values values)
{
    const auto& shape = entry[L"shape"].Value<NDShape>();
    const auto& view = entry[L"value"].Value<NDArrayView>();
    if (view.GetDataType() != type || shape.HasUnboundDimension() || view.Shape().TotalSize() != shape.TotalSize())
        ThrowRuntimeError("it is declared as {} {}, but holds {}", Describe(shape), DataTypeName(type), Describe(view));
    const NDArrayViewPtr value =
        (values == Values::Shared ? OnDevice(view.Alias(), device) : view.DeepClone(device))->AsShape(shape);
    if (kind == VariableKind::Parameter)
        return CNTK::Parameter(value, NameOf(entry));
    return CNTK::Constant(value, NameOf(entry));
}

// Version 2 keeps seeds in a table of the model, and version 1 has none.
void AddSeed(Dictionary& attributes, const Dictionary& model, const std::wstring& uid)
{
    const bool isSaved = model.Contains(L"state") && model[L"state"].Value<Dictionary>().Contains(uid);
    attributes[SeedAttribute] = isSaved ? model[L"state"].Value<Dictionary>()[uid].Value<Dictionary>()[L"rng_seed"]
                                        : CNTK::Internal::GenerateRandomSeed();
    attributes[L"rngOffset"] = size_t{0};
}
} // namespace

size_t CheckEntry(const Dictionary& entry, std::wstring_view type, size_t newest)
{
    if (!entry.Contains(L"type") || entry[L"type"] != std::wstring(type))
        ThrowRuntimeError("it is not a {}", ToUtf8(type));
    const size_t version = entry[L"version"].Value<size_t>();
    if (version > newest)
        ThrowRuntimeError("it is a {} of version {}, but the newest known is {}", ToUtf8(type), version, newest);
    CheckLength(entry[L"uid"].Value<std::wstring>());
    CheckLength(NameOf(entry));
    return version;
}

std::wstring NameOf(const Dictionary& entry)
{
    return entry.GetOrElse(L"name", std::wstring());
}

void CheckLimits(const Variable& variable)
{
    constexpr size_t greatestRank = 64;
    if (variable.Shape().Rank() > greatestRank)
        ThrowRuntimeError("a shape has {} axes, and the limit is {}", variable.Shape().Rank(), greatestRank);
    if (variable.DynamicAxes().size() > 2)
        ThrowRuntimeError("it has {} dynamic axes, and the limit is 2", variable.DynamicAxes().size());
    for (const Axis& axis : variable.DynamicAxes())
        CheckLength(axis.Name());
}

Variable ReadLeaf(const Dictionary& entry, const DeviceDescriptor& device, Values values)
{
    CheckEntry(entry, L"Variable", VariableVersion);
    const size_t kindCode = entry[L"kind"].Value<size_t>();
    const size_t typeCode = entry[L"data_type"].Value<size_t>();
    if (kindCode > static_cast<size_t>(VariableKind::Placeholder) ||
        kindCode == static_cast<size_t>(VariableKind::Output) || typeCode > static_cast<size_t>(DataType::Int16))
        ThrowRuntimeError("it has the kind {} and the element type {}, which a leaf cannot", kindCode, typeCode);
    const auto kind = static_cast<VariableKind>(kindCode);
    const auto type = static_cast<DataType>(typeCode);
    const auto& shape = entry[L"shape"].Value<NDShape>();
    std::vector<Axis> axes;
    for (const CNTK::DictionaryValue& axis : entry[L"dynamic_axis"].Value<std::vector<CNTK::DictionaryValue>>())
        axes.push_back(axis.Value<Axis>());

    const bool needsGradient = entry[L"needs_gradient"].Value<bool>();
    Variable leaf;
    if (kind == VariableKind::Input)
        leaf = InputVariable(shape, entry[L"is_sparse"].Value<bool>(), type, needsGradient, NameOf(entry), axes);
    else if (kind == VariableKind::Placeholder)
        leaf = PlaceholderVariable(shape, type, NameOf(entry), axes);
    else
        leaf = ReadStoredLeaf(entry, kind, type, device, values);
    SetUid(leaf, entry[L"uid"].Value<std::wstring>());
    if (leaf.IsParameter())
        TypeOf(leaf).needsGradient = needsGradient;
    CheckLimits(leaf);
    return leaf;
}

const Operator& OperatorOfEntry(const Dictionary& entry)
{
    if (entry[L"type"] == NamedOperatorType)
    {
        CheckEntry(entry, NamedOperatorType, NamedOperatorVersion);
        return OperatorNamed(entry[L"op"].Value<std::wstring>());
    }
    CheckEntry(entry, L"PrimitiveFunction", PrimitiveVersion);
    const size_t number = entry[L"op"].Value<size_t>();
    if (number >= NumberedOperators.size())
        ThrowRuntimeError("there is no operator with the number {}", number);
    if (NumberedOperators[number] == L"LatticeSequenceWithSoftmax")
        ThrowLogicError("lattice training is not supported, and out of scope");
    return OperatorNamed(NumberedOperators[number]);
}

FunctionPtr ReadOperator(const Dictionary& entry, std::vector<Variable> operands, const Dictionary& model,
                         const DeviceDescriptor& device)
{
    const Operator& op = OperatorOfEntry(entry);
    const std::wstring_view opName = op.name;
    Dictionary attributes = entry[L"attributes"].Value<Dictionary>();
    const bool isRandom =
        opName == L"Dropout" || opName == L"RandomSample" || opName == L"RandomSampleInclusionFrequency";
    if (isRandom && (model[L"version"].Value<size_t>() < 3 || !attributes.Contains(SeedAttribute)))
        AddSeed(attributes, model, entry[L"uid"].Value<std::wstring>());
    if (attributes.Contains(SeedAttribute))
        attributes[SeedAttribute].Value<size_t>();

    // Before version 4, batch normalization had no operand that counts the samples in the running statistics.
    if (opName == L"BatchNormalization" && operands.size() == 5)
        operands.push_back(CNTK::Constant::Scalar(0.0F, device));
    return std::make_shared<PrimitiveFunction>(op, std::move(operands), std::move(attributes), NameOf(entry));
}

FunctionPtr ReadUserFunction(const Dictionary& entry, const std::vector<Variable>& operands,
                             UserFunctions userFunctions, size_t outputsUsed)
{
    // A user function that was written in Python is saved under other keys.
    const bool isNative = entry.GetOrElse(L"native", false);
    const auto& saved = entry[L"user_defined_state"].Value<Dictionary>();
    const auto& opName = saved[isNative ? L"op" : L"op_name"].Value<std::wstring>();
    const auto& state = saved[isNative ? L"user_defined_state" : L"state"].Value<Dictionary>();

    if (userFunctions == UserFunctions::StandIns)
        return std::make_shared<StandIn>(operands, state, NameOf(entry), opName, std::max<size_t>(outputsUsed, 1));
    // The library that the file names is not opened: a model must not be able to run code of its choice.
    FunctionPtr function;
    if (const CNTK::UDFDeserializeCallbackPtr callback = CNTK::Function::GetUDFDeserializeCallback(opName))
        function = (*callback)(operands, NameOf(entry), state);
    else if (CNTK::Internal::IsNativeUserFunctionRegistered(opName))
        function = CNTK::Function::NativeUserFunction(opName, operands, state, NameOf(entry));
    if (!function)
        ThrowRuntimeError(
            "nothing makes the user function '{}': first call Function::RegisterUDFDeserializeCallback or "
            "RegisterNativeUserFunction for it",
            ToUtf8(opName));
    return function->RootFunction();
}
} // namespace lockstep
