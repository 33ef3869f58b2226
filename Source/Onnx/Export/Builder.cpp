#include "Onnx/Export/Builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace lockstep::onnx_export
{
namespace
{
template <typename T>
std::string RawBytes(const std::vector<T>& values)
{
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

void PruneNodes(Graph& graph, std::vector<bool>& isNeeded)
{
    const auto needed = [&](Tensor tensor) { return isNeeded[static_cast<size_t>(tensor)]; };
    for (const Port& output : graph.outputs)
        needed(output.tensor) = true;
    for (const Node& node : std::views::reverse(graph.nodes))
    {
        if (std::ranges::none_of(node.outputs, needed))
            continue;
        for (const Tensor input : node.inputs)
            needed(input) = true;
        if (node.body)
            PruneNodes(*node.body, isNeeded);
    }
    std::erase_if(graph.nodes, [&](const Node& node) { return std::ranges::none_of(node.outputs, needed); });
}
} // namespace

Element ElementOf(DataType type)
{
    if (type == DataType::Float16)
        return Element::Float16;
    RequireReal(type);
    return type == DataType::Float ? Element::Float : Element::Double;
}

Tensor Builder::NewTensor(bool isInLoop, bool dependsOnData)
{
    m_tensors.push_back({m_labels.size() - 1, isInLoop, dependsOnData});
    return static_cast<Tensor>(m_tensors.size() - 1);
}

Tensors Builder::Append(Node node, size_t outputs, bool isInLoop)
{
    const auto readsData = [&](const Node& reader) {
        return reader.op != "Shape" &&
               std::ranges::any_of(reader.inputs, [&](Tensor input) { return DependsOnData(input); });
    };
    const bool dependsOnData = readsData(node) || (node.body && std::ranges::any_of(node.body->nodes, readsData));
    while (node.outputs.size() < outputs)
        node.outputs.push_back(NewTensor(isInLoop, dependsOnData));
    return (isInLoop ? m_loop : m_graph.nodes).emplace_back(std::move(node)).outputs;
}

Tensor Builder::Add(std::string op, Tensors inputs, Attributes attributes)
{
    return AddWithOutputs(1, std::move(op), std::move(inputs), std::move(attributes)).front();
}

Tensors Builder::AddWithOutputs(size_t count, std::string op, Tensors inputs, Attributes attributes)
{
    const bool isInLoop = std::ranges::any_of(inputs, [&](Tensor input) { return InfoOf(input).isInLoop; });
    Tensors& outputs = m_knownNodes[{inputs, op, attributes}];
    if (outputs.size() != count)
        outputs = Append({std::move(op), std::move(inputs), std::move(attributes)}, count, isInLoop);
    return outputs;
}

Tensor Builder::Constant(Initializer initializer)
{
    Tensor& tensor = m_knownConstants[initializer];
    if (tensor == Tensor::Absent)
        m_initializers.emplace(tensor = NewTensor(false, false), std::move(initializer));
    return tensor;
}

Tensor Builder::Weights(std::string label, Initializer initializer)
{
    std::string previous = m_labels.back();
    SetLabel(std::move(label));
    const Tensor tensor = Constant(std::move(initializer));
    SetLabel(std::move(previous));
    return tensor;
}

Tensor Builder::Vector(const Ints& values)
{
    return Constant({Element::Int64, {std::ssize(values)}, RawBytes(values)});
}

Tensor Builder::Scalar(Element element, double value)
{
    switch (element)
    {
    case Element::Float: return Constant({element, {}, RawBytes(std::vector{static_cast<float>(value)})});
    case Element::Double: return Constant({element, {}, RawBytes(std::vector{value})});
    case Element::Int64: return Constant({element, {}, RawBytes(Ints{static_cast<int64_t>(value)})});
    default: return Add("Cast", {Scalar(Element::Double, value)}, {{"to", static_cast<int64_t>(element)}});
    }
}

Tensor Builder::AddInput(Element element, std::string name, std::vector<Port::Dimension> shape)
{
    return m_graph.inputs.emplace_back(Port{NewTensor(false, true), element, std::move(name), std::move(shape)}).tensor;
}

Tensor Builder::AddOptionalInput(std::string name, int64_t fallback)
{
    const Tensor tensor = NewTensor(false, false);
    m_graph.inputs.push_back({tensor, Element::Int64, std::move(name), {std::string()}});
    m_initializers.emplace(tensor, Initializer{Element::Int64, {1}, RawBytes(Ints{fallback})});
    return tensor;
}

// An output needs a tensor of its own, since the same value may also be an input, a constant or another output.
void Builder::AddOutput(Port port)
{
    port.tensor = Append({"Identity", {port.tensor}, {}}, 1, false).front();
    m_graph.outputs.push_back(std::move(port));
}

Tensor Builder::LoopInput()
{
    return NewTensor(true, false);
}

Tensors Builder::CloseLoop(Node node, std::vector<Port> inputs, std::vector<Port> outputs)
{
    for (Port& output : outputs)
        output.tensor = Append({"Identity", {output.tensor}, {}}, 1, true).front();
    const size_t count = outputs.size();
    node.body = std::make_shared<Graph>(Graph{std::move(inputs), std::move(outputs), std::exchange(m_loop, {})});
    return Append(std::move(node), count, false);
}

void Builder::Prune()
{
    std::vector<bool> isNeeded(m_tensors.size());
    for (const Port& input : m_graph.inputs)
        isNeeded[static_cast<size_t>(input.tensor)] = true;
    PruneNodes(m_graph, isNeeded);
    std::erase_if(m_initializers, [&](const auto& entry) { return !isNeeded[static_cast<size_t>(entry.first)]; });
    m_knownNodes.clear();
    m_knownConstants.clear();
}
} // namespace lockstep::onnx_export
