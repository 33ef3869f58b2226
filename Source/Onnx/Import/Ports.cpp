#include "Onnx/Import/Ports.h"

#include "Onnx/Import/Arithmetic.h"

#include <algorithm>
#include <map>

namespace lockstep::importer
{
namespace
{
using Role = Reading::Role;

// A dimension as the file declares it. The size of a free one is -1.
struct Declared
{
    int64_t size;
    std::string name;

    bool IsFree() const { return size < 0; }
};

using Shape = std::vector<Declared>;

Shape DeclaredShape(const onnx::ValueInfoProto& input)
{
    Shape shape;
    for (const auto& dim : input.type().tensor_type().shape().dim())
        shape.push_back({dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1, dim.dim_param()});
    return shape;
}

// The roles of one input, if `lead` is the first input that shows the batch.
std::vector<Role> RolesOf(const Shape& shape, const Shape& lead, size_t batchAxis, bool hasSteps)
{
    const Declared& batch = lead[batchAxis];
    const auto isIn = [](const Declared& dim, const Shape& other) {
        return !dim.name.empty() && std::ranges::count(other, dim.name, &Declared::name) != 0;
    };
    auto place = static_cast<size_t>(std::ranges::find(shape, batch.name, &Declared::name) - shape.begin());
    if (batch.name.empty() || place == shape.size())
    {
        place = shape.size() == 1 ? 0 : batchAxis;
        if (place >= shape.size() || shape[place].size != batch.size || isIn(shape[place], lead))
            place = shape.size();
    }
    std::vector<Role> roles(shape.size(), Role::Static);
    if (place == shape.size())
        return roles;
    roles[place] = Role::Batch;
    const size_t steps = 1 - batchAxis;
    if (hasSteps && place == batchAxis && steps < shape.size() && shape[steps].IsFree() &&
        std::ranges::none_of(shape.begin() + 2, shape.end(), &Declared::IsFree))
        roles[steps] = Role::Steps;
    return roles;
}

std::optional<Reading> ReadingWith(const std::vector<Shape>& shapes, size_t batchAxis, bool hasSteps, bool hasWeights)
{
    auto lead =
        std::ranges::find_if(shapes, [&](const Shape& s) { return s.size() > batchAxis && s[batchAxis].IsFree(); });
    if (lead == shapes.end())
        lead = std::ranges::find_if(shapes, [](const Shape& s) { return s.size() >= 2; });
    if (lead == shapes.end())
        return std::nullopt;
    const int64_t size = (*lead)[batchAxis].size;
    const auto sharesBatch = [&](const Shape& s) { return s.size() < 2 || s[batchAxis].size == size; };
    if (size == 0 || size > INT32_MAX || (size > 1 && !(hasWeights && std::ranges::all_of(shapes, sharesBatch))))
        return std::nullopt;
    Reading reading{{}, batchAxis, std::max<int64_t>(size, 0)};
    for (const Shape& shape : shapes)
        reading.roles.push_back(RolesOf(shape, *lead, batchAxis, hasSteps));
    return reading;
}

// Our own files name their dynamic axes.
Reading ReadingByNames(const std::vector<Shape>& shapes)
{
    Reading reading;
    for (const Shape& shape : shapes)
    {
        std::vector<Role>& roles = reading.roles.emplace_back(shape.size(), Role::Static);
        if (shape.empty() || shape[0].name != "batch")
            continue;
        roles[0] = Role::Batch;
        if (shape.size() > 1 && shape[1].name.ends_with("steps"))
            roles[1] = Role::Steps;
    }
    return reading;
}

CNTK::DataType PortType(ElementType type, CNTK::DataType ofGraph)
{
    if (!IsFloating(type))
        return ofGraph;
    return type == onnx::TensorProto::DOUBLE ? CNTK::DataType::Double : CNTK::DataType::Float;
}

Variable OfType(const Variable& x, CNTK::DataType type)
{
    return x.GetDataType() == type ? x : Variable(CNTK::Cast(x, type));
}

// Makes the inputs, and gives dimensions of one name one symbol.
class InputMaker
{
public:
    InputMaker(Builder& builder, const Reading& reading)
        : m_builder(builder),
          m_batch(reading.fixedBatch == 1 ? Dim() : Dim(builder.NewSymbol(Symbol::Kind::Batch, {}, reading.fixedBatch)))
    {
    }

    Tensor Make(const onnx::ValueInfoProto& port, const std::vector<Role>& roles)
    {
        const Shape shape = DeclaredShape(port);
        const auto steps = static_cast<size_t>(std::ranges::find(roles, Role::Steps) - roles.begin());
        std::vector<CNTK::Axis> axes;
        if (steps < roles.size())
            axes.push_back(SequenceAxis(shape[steps].name));
        if (std::ranges::count(roles, Role::Batch) != 0)
            axes.push_back(CNTK::Axis::DefaultBatchAxis());

        Dims dims;
        Dims sample;
        for (size_t axis = 0; axis < shape.size(); ++axis)
        {
            dims.push_back(roles[axis] == Role::Static ? StaticDim(shape[axis]) : m_batch);
            if (roles[axis] == Role::Static)
                sample.push_back(dims.back());
        }
        const ElementType type = port.type().tensor_type().elem_type();
        const Variable input =
            CNTK::InputVariable(ShapeOf(sample, true), PortType(type, m_builder.Type()), NameOf(port.name()), axes);
        const Variable x = OfType(input, m_builder.Type());
        if (steps < roles.size())
        {
            const auto [entry, isNew] = m_steps.try_emplace(axes[0].Name());
            dims[steps] = entry->second = isNew ? Dim(m_builder.NewSymbol(Symbol::Kind::Steps, x)) : entry->second;
        }
        if (!axes.empty() && !m_builder.batchInput)
            m_builder.batchInput = axes.size() == 1 ? x : Variable(CNTK::Sequence::First(x));
        return {&m_builder, type, dims, x};
    }

private:
    // The first steps get the axis that the program's own inputs, such as labels, have by default.
    CNTK::Axis SequenceAxis(const std::string& name)
    {
        if (const auto known = m_axes.find(name); known != m_axes.end() && !name.empty())
            return known->second;
        return m_axes[name] = m_steps.empty() ? CNTK::Axis::DefaultDynamicAxis()
                                              : CNTK::Axis(L"steps" + std::to_wstring(m_steps.size() + 1));
    }

    Dim StaticDim(const Declared& dim)
    {
        if (!dim.IsFree())
            return dim.size;
        if (dim.name.empty() || !m_free.contains(dim.name))
            m_free[dim.name] = m_builder.NewFreeDim();
        return m_free[dim.name];
    }

    Builder& m_builder;
    Dim m_batch;
    std::map<std::string, CNTK::Axis> m_axes;
    std::map<std::wstring, Dim> m_steps;
    std::map<std::string, Dim> m_free;
};
} // namespace

Inputs InputsOf(const onnx::GraphProto& graph)
{
    std::set<std::string_view> initializers;
    for (const onnx::TensorProto& initializer : graph.initializer())
        initializers.insert(initializer.name());
    Inputs inputs;
    for (const onnx::ValueInfoProto& input : graph.input())
    {
        if (initializers.contains(input.name()))
            continue;
        try
        {
            if (!input.type().has_tensor_type() || !input.type().tensor_type().has_shape())
                ThrowInvalidArgument("it must be a tensor with a known number of axes");
            SizeOf(input.type().tensor_type().elem_type());
            Dims dims;
            for (const Declared& dim : DeclaredShape(input))
                dims.emplace_back(std::abs(dim.size));
            ShapeOf(dims);
        }
        catch (const std::invalid_argument& error)
        {
            ThrowInvalidArgument("the input {}: {}", Quoted(input.name()), error.what());
        }
        inputs.push_back(&input);
    }
    return inputs;
}

std::vector<Reading> ReadingsOf(const onnx::ModelProto& model, const Inputs& inputs)
{
    std::vector<Shape> shapes;
    for (const onnx::ValueInfoProto* input : inputs)
        shapes.push_back(DeclaredShape(*input));
    if (model.producer_name() == "Lockstep")
        return {ReadingByNames(shapes)};

    const auto anyShape = [&](size_t axis, const std::function<bool(const Declared&)>& test) {
        return std::ranges::any_of(shapes, [&](const Shape& s) { return s.size() > axis && test(s[axis]); });
    };
    const bool hasWeights = std::ranges::any_of(model.graph().initializer(), IsFloating, &onnx::TensorProto::data_type);
    const bool isRecurrent = std::ranges::any_of(model.graph().node(), [](const onnx::NodeProto& node) {
        return node.op_type() == "LSTM" || node.op_type() == "GRU" || node.op_type() == "RNN";
    });
    // CNTK gives its step axis this name, and puts it first.
    const bool hasStepsFirst = anyShape(0, [](const Declared& dim) { return dim.name == "Sequence"; });
    const bool mayHaveStepsFirst = hasStepsFirst || isRecurrent || anyShape(1, &Declared::IsFree);

    std::vector<Reading> readings;
    const auto add = [&](const std::optional<Reading>& reading) {
        if (reading && std::ranges::count(readings, reading->roles, &Reading::roles) == 0)
            readings.push_back(*reading);
    };
    for (const bool hasSteps : {true, false})
    {
        if (!hasStepsFirst)
            add(ReadingWith(shapes, 0, hasSteps, hasWeights));
        if (mayHaveStepsFirst)
            add(ReadingWith(shapes, 1, hasSteps, hasWeights));
    }
    if (readings.empty() || !anyShape(0, &Declared::IsFree))
    {
        Reading allStatic;
        for (const Shape& shape : shapes)
            allStatic.roles.emplace_back(shape.size(), Role::Static);
        add(allStatic);
    }
    return readings;
}

Tensors MakeInputs(Builder& builder, const Inputs& inputs, const Reading& reading)
{
    InputMaker maker(builder, reading);
    Tensors tensors;
    for (size_t i = 0; i < inputs.size(); ++i)
        tensors.push_back(maker.Make(*inputs[i], reading.roles[i]));
    return tensors;
}

Variable MakeOutput(Tensor value, const onnx::ValueInfoProto& port, const Reading& reading)
{
    for (size_t axis = 0; axis < value.Rank(); ++axis)
        if (value.dims[axis].IsPadded())
            value =
                std::ranges::any_of(value.dims, &Dim::HasPackedSteps) ? Masked(value, axis, 0) : Packed(value, axis);
    for (const Dim& dim : value.dims)
        if (!dim.IsFixed() && !dim.IsOpen() && !dim.Factors()[0].symbol)
            ThrowInvalidArgument("its dimension {} would have another order with dynamic axes", Describe(dim));
    const Variable whole = value.WholeView();
    Dims sample = value.dims;
    if (reading.fixedBatch == 1 && whole.HasBatchAxis() && !sample.empty())
    {
        const size_t axis = sample.size() > reading.batchAxis && sample[reading.batchAxis] == 1 ? reading.batchAxis : 0;
        if (sample[axis] == 1)
            sample.erase(sample.begin() + static_cast<ptrdiff_t>(axis));
    }
    const CNTK::DataType type = PortType(port.type().tensor_type().elem_type(), value.builder->Type());
    return CNTK::Alias(OfType(Shaped(whole, ShapeOf(sample, true)), type), NameOf(port.name()));
}
} // namespace lockstep::importer
