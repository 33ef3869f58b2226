// The inputs and outputs of an exported model, with their names and dynamic axes.
#include "Base/Errors.h"
#include "Onnx/Export/ModelWriter.h"
#include "Onnx/Export/Translator.h"
#include "Onnx/Onnx.h"

#include <algorithm>
#include <set>

namespace lockstep::onnx_export
{
namespace
{
// ONNX needs distinct names. A name stays with the first that has it, and the others get a number.
class PortNames
{
public:
    void Reserve(const std::vector<Variable>& variables)
    {
        for (const Variable& variable : variables)
            m_wanted.insert(NameOrUid(variable));
    }

    std::string Take(const Variable& variable)
    {
        const std::string name = NameOrUid(variable);
        return m_taken.insert(name).second ? name : Invent(name);
    }

    /// Returns a name that no variable of the model has.
    std::string Invent(const std::string& stem)
    {
        std::string name = stem;
        for (size_t& last = m_lastNumbers.try_emplace(stem, 1).first->second; !m_wanted.insert(name).second;)
            name = fmt::format("{}_{}", stem, ++last);
        return name;
    }

private:
    std::set<std::string> m_wanted;
    std::set<std::string> m_taken;
    std::map<std::string, size_t> m_lastNumbers;
};

class Ports
{
public:
    Ports(Builder& builder, const std::vector<Variable>& arguments, const std::vector<Variable>& outputs)
        : m_builder(builder)
    {
        m_names.Reserve(arguments);
        m_names.Reserve(outputs);
        for (const Variable& argument : arguments)
        {
            if (argument.IsPlaceholder() || argument.Shape().IsUnknown() || argument.GetDataType() == DataType::Unknown)
                ThrowInvalidArgument("cannot export {} to ONNX: it must be an input whose rank and type are known",
                                     Describe(argument));
            m_inputNames.push_back(m_names.Take(argument));
            if (argument.DynamicAxes().size() == 2 && !FindAxis(argument))
                m_axes.push_back({argument.DynamicAxes().front(), m_inputNames.back() + "_"});
        }
        if (m_axes.size() == 1)
            m_axes.front().prefix.clear();
    }

    std::vector<std::pair<Variable, Value>> AddInputs(const std::vector<Variable>& arguments)
    {
        std::vector<std::pair<Variable, Value>> inputs;
        inputs.reserve(arguments.size());
        for (const Variable& argument : arguments)
            inputs.emplace_back(argument, AddInput(argument, m_inputNames[inputs.size()]));
        for (auto& [argument, value] : inputs)
        {
            if (value.lead == Lead::None)
                continue;
            if (!m_batch)
                m_dimensionNames[m_batch = std::make_shared<Layout>(Layout{SizeOf(value, 0)})] = "batch";
            StepAxis* axis = FindAxis(argument);
            if (axis && !axis->layout)
                AddLengths(*axis, SizeOf(value, 1));
            value.layout = axis ? axis->layout : m_batch;
        }
        return inputs;
    }

    void AddOutputs(const std::vector<Variable>& outputs, const Values& values)
    {
        std::vector<std::string> names;
        for (const Value& value : values)
            AddOutput(Full(WithPadding(value, 0)), names.emplace_back(m_names.Take(outputs[names.size()])));

        // The caller can work out any other lengths from those of the inputs.
        for (size_t i = 0; i < values.size(); ++i)
            if (const LayoutPtr& layout = values[i].layout;
                IsSequence(layout) && m_builder.DependsOnData(layout->lengths))
                AddOutput(LengthsOf(m_builder, layout), m_names.Invent(names[i] + "_lengths"));
    }

private:
    struct StepAxis
    {
        Axis axis;
        std::string prefix; // With several sequence axes, each is named after its first input.
        LayoutPtr layout{};
    };

    StepAxis* FindAxis(const Variable& argument)
    {
        if (argument.DynamicAxes().size() != 2)
            return nullptr;
        const auto found = std::ranges::find(m_axes, argument.DynamicAxes().front(), &StepAxis::axis);
        return found == m_axes.end() ? nullptr : &*found;
    }

    Tensor SizeOf(const Value& input, int64_t axis)
    {
        return m_builder.Add("Shape", {input.tensor}, {{"start", axis}, {"end", axis + 1}});
    }

    Value AddInput(const Variable& argument, const std::string& name)
    {
        Value value{&m_builder, Tensor::Absent, ElementOf(argument.GetDataType()), DimsFrom(argument.Shape())};
        std::vector<Port::Dimension> shape;
        if (!argument.DynamicAxes().empty())
            shape.emplace_back("batch");
        if (const StepAxis* axis = FindAxis(argument))
            shape.emplace_back(axis->prefix + "steps");
        value.lead = shape.empty() ? Lead::None : shape.size() == 1 ? Lead::Batch : Lead::Steps;
        for (const int64_t dim : value.dims)
            shape.push_back(dim == Free ? Port::Dimension(fmt::format("{}_axis{}", name, shape.size())) : dim);
        value.tensor = m_builder.AddInput(value.element, name, std::move(shape));
        return value;
    }

    // A length is cut to the number of steps, so the default, which is one huge length, means that nothing is padding.
    void AddLengths(StepAxis& axis, Tensor steps)
    {
        const Tensor given = m_builder.AddOptionalInput(m_names.Invent(axis.prefix + "lengths"), INT32_MAX);
        const Tensor usable = m_builder.Add("Max", {m_builder.Add("Min", {given, steps}), m_builder.Vector({0})});
        axis.layout =
            std::make_shared<Layout>(Layout{steps, m_builder.Add("Expand", {usable, m_batch->size}), m_batch});
        m_dimensionNames[axis.layout] = axis.prefix + "steps";
    }

    void AddOutput(const Value& value, const std::string& name)
    {
        std::vector<Port::Dimension> shape;
        if (value.layout)
            shape.emplace_back(m_dimensionNames[BatchOf(value.layout)]);
        if (IsSequence(value.layout))
            shape.emplace_back(m_dimensionNames[value.layout]);
        for (const int64_t dim : value.dims)
            shape.push_back(dim == Free ? Port::Dimension(std::string()) : dim);
        m_builder.AddOutput({value.tensor, value.element, name, std::move(shape)});
    }

    Builder& m_builder;
    PortNames m_names;
    std::vector<std::string> m_inputNames;
    std::vector<StepAxis> m_axes;
    LayoutPtr m_batch;
    std::map<LayoutPtr, std::string> m_dimensionNames;
};
} // namespace
} // namespace lockstep::onnx_export

void lockstep::ExportOnnx(const CNTK::FunctionPtr& model, const std::filesystem::path& path, bool externalWeights)
{
    const std::vector<Variable> arguments = model->Arguments();
    const std::vector<Variable> outputs = model->Outputs();
    onnx_export::Builder builder;
    onnx_export::Ports ports(builder, arguments, outputs);
    builder.SetLabel("inputs");
    const onnx_export::Values values = onnx_export::Translator(builder, outputs, ports.AddInputs(arguments)).Run();
    builder.SetLabel("outputs");
    ports.AddOutputs(outputs, values);
    builder.Prune();
    onnx_export::WriteModel(builder, model->Name().empty() ? "model" : ToUtf8(model->Name()), path, externalWeights);
}
