#include "CInterface/LoadedModel.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "CInterface/Pointers.h"
#include "Lockstep/Value.h"
#include "Tensor/Elements.h"

#include <fmt/ranges.h>

#include <algorithm>

using namespace CNTK;

namespace lockstep
{
namespace
{
NamedVariables WithNames(const std::vector<Variable>& variables)
{
    NamedVariables named;
    for (const Variable& variable : variables)
        named.emplace_back(ToUtf8(variable.Name()), variable);
    return named;
}

// Returns the variable that the call's entry `index` names. Variables often share a name, above all the empty one. A
// call must then name all of them, and gets them in the model's order.
const Variable& Match(const NamedVariables& variables, std::span<const CNTK_Variable> entries, size_t index,
                      const char* role)
{
    const std::string_view name = &Required(entries[index].name, "name");
    const auto hasName = [&](const CNTK_Variable& entry) { return name == &Required(entry.name, "name"); };
    const auto inModel = std::ranges::count(variables, name, &NamedVariables::value_type::first);
    if (inModel == 0)
    {
        std::vector<std::string> known;
        for (const auto& entry : variables)
            known.push_back("'" + entry.first + "'");
        ThrowInvalidArgument("the model has no {} named '{}': its {}s are [{}]", role, name, role,
                             fmt::join(known, ", "));
    }
    if (const auto inCall = std::ranges::count_if(entries, hasName); inCall != inModel)
        ThrowInvalidArgument("the model has {} of its {}s named '{}', but the call has {}: list each of them once, in "
                             "the model's order",
                             inModel, role, name, inCall);
    auto earlier = std::ranges::count_if(entries.first(index), hasName);
    return std::ranges::find_if(variables, [&](const auto& entry) { return entry.first == name && earlier-- == 0; })
        ->second;
}

NDShape GivenShape(const CNTK_Value& value, const Variable& variable)
{
    const std::span dimensions = RequiredArray(value.shape.value, value.shape.size, "shape.value");
    if (std::ranges::any_of(dimensions,
                            [](uint32_t size) { return size >= static_cast<uint32_t>(NDShape::FreeDimension); }))
        ThrowInvalidArgument("the value for {} has an open dimension in its shape: give the size that the data has",
                             Describe(variable));
    return std::vector<size_t>(dimensions.begin(), dimensions.end());
}

// The caller has only dense floats, which are used in place unless the argument needs doubles or a sparse value.
NDArrayViewPtr ViewForArgument(const NDShape& shape, const float* data, const Variable& argument)
{
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    auto view = std::make_shared<NDArrayView>(shape, data, shape.TotalSize(), cpu);
    if (const DataType type = argument.GetDataType(); type != DataType::Float)
    {
        const NDArrayViewPtr floats = std::exchange(view, std::make_shared<NDArrayView>(type, shape, cpu));
        ReadElements(*floats, 0, shape.TotalSize(), type, WritableBytesOf(*view));
    }
    if (!argument.IsSparse())
        return view;
    auto sparse = std::make_shared<NDArrayView>(view->GetDataType(), StorageFormat::SparseCSC, shape, cpu);
    sparse->CopyFrom(*view);
    return sparse;
}

// As in CNTK, all axes after those of the sample count as one.
ValuePtr ValueForArgument(const CNTK_Value& value, bool resets, const Variable& argument)
{
    const NDShape shape = GivenShape(value, argument);
    const size_t rank = argument.Shape().Rank();
    if (shape.Rank() < rank || shape.TotalSize() == 0)
        ThrowInvalidArgument(
            "the value for {} has the shape {}, but needs that of one sample, followed by their number",
            Describe(argument), Describe(shape));
    const NDShape sample = shape.SubShape(0, rank);
    const size_t samples = shape.TotalSize() / sample.TotalSize();
    const bool isSequence = argument.HasSequenceAxis();
    const NDShape dynamic = isSequence ? NDShape{samples, 1} : NDShape{1, samples};
    return std::make_shared<Value>(
        ViewForArgument(sample.AppendShape(dynamic), &Required(value.data, "data"), argument),
        isSequence && !resets ? std::make_shared<NDMask>(dynamic) : nullptr);
}

// Any shape with the right number of elements will do, so a caller may pass a flat buffer.
ValuePtr StorageForOutput(const CNTK_Value& destination, const Variable& output)
{
    NDShape shape = GivenShape(destination, output);
    const size_t size = shape.TotalSize();
    if (const NDShape& sample = output.Shape(); !sample.HasUnboundDimension() && size % sample.TotalSize() == 0)
        shape = sample.AppendShape({size / sample.TotalSize()});
    float* data = RequiredArray(destination.data, size, "data").data();
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    return std::make_shared<Value>(output.GetDataType() == DataType::Float && size != 0
                                       ? std::make_shared<NDArrayView>(shape, data, size, cpu)
                                       : std::make_shared<NDArrayView>(output.GetDataType(), shape, cpu));
}
} // namespace

LoadedModel::LoadedModel(FunctionPtr function, const DeviceDescriptor& device)
    : m_function(std::move(function)), m_device(device), m_arguments(WithNames(m_function->Arguments())),
      m_outputs(WithNames(m_function->Outputs()))
{
}

LoadedModel LoadedModel::Clone(ParameterCloningMethod method, bool flattened) const
{
    return {flattened ? m_function->CloneFlattened(method) : m_function->Clone(method), m_device};
}

std::vector<ValuePtr> LoadedModel::Evaluate(const Call& call) const
{
    std::unordered_map<Variable, ValuePtr> arguments;
    for (size_t i = 0; i < call.inputs.size(); ++i)
    {
        const Variable& argument = Match(m_arguments, call.inputs, i, "argument");
        arguments[argument] = ValueForArgument(call.values[i], call.resets[i], argument);
    }
    std::unordered_map<Variable, ValuePtr> outputs;
    for (size_t i = 0; i < call.outputs.size(); ++i)
    {
        const Variable& output = Match(m_outputs, call.outputs, i, "output");
        outputs[output] = call.destinations.empty() ? nullptr : StorageForOutput(call.destinations[i], output);
    }

    m_function->Evaluate(arguments, outputs, m_device);

    std::vector<ValuePtr> results(call.outputs.size());
    for (size_t i = 0; i < results.size(); ++i)
        results[i] = outputs.at(Match(m_outputs, call.outputs, i, "output"));
    for (size_t i = 0; i < call.destinations.size(); ++i)
        if (const NDArrayView& view = *results[i]->Data();
            BytesOf(view) != reinterpret_cast<const std::byte*>(call.destinations[i].data))
            ReadElements(view, 0, view.Shape().TotalSize(), DataType::Float, call.destinations[i].data);
    return results;
}
} // namespace lockstep
