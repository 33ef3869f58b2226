#include "Onnx/Import/Node.h"

#include <algorithm>

namespace lockstep::importer
{
namespace
{
using onnx::AttributeProto;

template <typename T>
T Required(std::string_view name, const std::optional<T>& fallback)
{
    if (!fallback)
        ThrowInvalidArgument("it needs the attribute '{}'", name);
    return *fallback;
}
} // namespace

Node::Node(const onnx::NodeProto& proto, Builder& builder, int64_t opset, std::vector<std::optional<Tensor>> inputs)
    : m_proto(proto), m_builder(builder), m_opset(opset), m_inputs(std::move(inputs)), m_isInputRead(m_inputs.size())
{
}

const Tensor& Node::operator[](size_t input)
{
    if (input < m_inputs.size())
        if (const std::optional<Tensor>& tensor = m_inputs[input])
        {
            m_isInputRead[input] = true;
            return *tensor;
        }
    ThrowInvalidArgument("it lacks input {}", input);
}

Tensors Node::AllInputs()
{
    Tensors all{(*this)[0]};
    for (size_t input = 1; input < m_inputs.size(); ++input)
        all.push_back((*this)[input]);
    return all;
}

const AttributeProto* Node::Find(std::string_view name, AttributeProto::AttributeType type)
{
    for (const AttributeProto& attribute : m_proto.attribute())
    {
        if (attribute.name() != name)
            continue;
        if (attribute.type() != type)
            ThrowInvalidArgument("the attribute '{}' must be of the type {}", name,
                                 std::string(AttributeProto::AttributeType_Name(type)));
        m_readAttributes.insert(&attribute);
        return &attribute;
    }
    return nullptr;
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> fallback)
{
    const AttributeProto* attribute = Find(name, AttributeProto::INT);
    return attribute ? attribute->i() : Required(name, fallback);
}

double Node::Real(std::string_view name, std::optional<double> fallback)
{
    const AttributeProto* attribute = Find(name, AttributeProto::FLOAT);
    return attribute ? attribute->f() : Required(name, fallback);
}

std::string Node::Text(std::string_view name, std::optional<std::string_view> fallback)
{
    const AttributeProto* attribute = Find(name, AttributeProto::STRING);
    return std::string(attribute ? attribute->s() : Required(name, fallback));
}

Integers Node::Ints(std::string_view name)
{
    const AttributeProto* attribute = Find(name, AttributeProto::INTS);
    Integers values = attribute ? Integers(attribute->ints().begin(), attribute->ints().end()) : Integers();
    for (int64_t& value : values)
        value = IntegerOf({static_cast<double>(value)});
    return values;
}

std::vector<double> Node::Reals(std::string_view name)
{
    const AttributeProto* attribute = Find(name, AttributeProto::FLOATS);
    return attribute ? std::vector<double>(attribute->floats().begin(), attribute->floats().end())
                     : std::vector<double>();
}

Integers Node::Ints(std::string_view name, size_t input)
{
    return Has(input) ? (*this)[input].Ints() : Ints(name);
}

void Node::Ignore(std::initializer_list<std::string_view> names)
{
    for (const AttributeProto& attribute : m_proto.attribute())
        if (std::ranges::count(names, std::string_view(attribute.name())) != 0)
            m_readAttributes.insert(&attribute);
}

void Node::Ignore(size_t input)
{
    if (Has(input))
        m_isInputRead[input] = true;
}

void Node::Require(std::string_view name, int64_t value)
{
    if (const int64_t given = Int(name, value); given != value)
        ThrowInvalidArgument("{} = {} is not supported", name, given);
}

void Node::RequireAllRead() const
{
    for (const AttributeProto& attribute : m_proto.attribute())
        if (!m_readAttributes.contains(&attribute))
            ThrowInvalidArgument("the attribute {} is not supported", Quoted(attribute.name()));
    for (size_t input = 0; input < m_inputs.size(); ++input)
        if (Has(input) && !m_isInputRead[input])
            ThrowInvalidArgument("input {} is not supported", input);
}

size_t AxisIndex(int64_t axis, size_t rank)
{
    const auto count = static_cast<int64_t>(rank);
    if (axis < -count || axis >= count)
        ThrowInvalidArgument("there is no axis {} among {} axes", axis, rank);
    return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Axes AxisIndices(const Integers& axes, size_t rank)
{
    Count(Dims(rank));
    Axes indices;
    for (const int64_t axis : axes)
    {
        if (std::ranges::count(indices, AxisIndex(axis, rank)) != 0)
            ThrowInvalidArgument("axis {} is named twice", axis);
        indices.push_back(AxisIndex(axis, rank));
    }
    return indices;
}

Operator Single(std::function<Tensor(Node&)> function)
{
    return [function = std::move(function)](Node& node) { return Tensors{function(node)}; };
}
} // namespace lockstep::importer
