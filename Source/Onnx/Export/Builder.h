// An ONNX graph under construction. It is made of plain structs, so that only ModelWriter.cpp needs ONNX's headers.
#pragma once

#include "Tensor/Elements.h"

#include <map>
#include <variant>

namespace lockstep::onnx_export
{
using Ints = std::vector<int64_t>;
using Attributes = std::map<std::string, std::variant<int64_t, float, std::string, Ints, std::vector<std::string>>>;

/// The element types, with the numbers that ONNX gives them.
enum class Element : uint8_t
{
    Float = 1,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
    Float16 = 10,
    Double = 11,
};

Element ElementOf(DataType type);

/// The number of a tensor in its Builder. Absent stands for an optional input that is left out.
enum class Tensor : size_t
{
    Absent,
};

using Tensors = std::vector<Tensor>;

/// An input or output of a graph. Those of a loop's body have no name and no shape.
struct Port
{
    /// A size, or the name of a free dimension. Dimensions with an empty name need not be equal.
    using Dimension = std::variant<int64_t, std::string>;

    Tensor tensor;
    Element element;
    std::string name{};
    std::vector<Dimension> shape{};
};

struct Graph;

struct Node
{
    std::string op;
    Tensors inputs;
    Attributes attributes;
    Tensors outputs{};
    std::shared_ptr<Graph> body{};
};

struct Graph
{
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Node> nodes;
};

/// A constant tensor. The model's weights stay in their views until they are written.
struct Initializer
{
    Element element;
    Ints dims;
    std::string bytes{};
    NDArrayViewPtr weights{};
    bool isParameter = false;

    auto operator<=>(const Initializer&) const = default;
};

/// Adding a node or a constant that exists already returns the existing one.
class Builder
{
public:
    /// Sets the label of the tensors that are made next. It becomes a part of their names.
    void SetLabel(std::string label) { m_labels.push_back(std::move(label)); }

    Tensor Add(std::string op, Tensors inputs, Attributes attributes = {});
    Tensors AddWithOutputs(size_t count, std::string op, Tensors inputs, Attributes attributes);

    Tensor Weights(std::string label, Initializer initializer);
    Tensor Vector(const Ints& values);
    Tensor Scalar(Element element, double value);

    /// Concatenates vectors, such as the parts of a shape.
    Tensor Joined(Tensors vectors) { return Add("Concat", std::move(vectors), {{"axis", 0}}); }

    Tensor AddInput(Element element, std::string name, std::vector<Port::Dimension> shape);

    /// Adds a vector of integers that the caller need not feed. Its default has one element.
    Tensor AddOptionalInput(std::string name, int64_t fallback);
    void AddOutput(Port port);

    /// Makes an input for the body of a loop. Until CloseLoop, each node that depends on such an input goes into the
    /// body. Any other node goes before the loop, and so is computed only once.
    Tensor LoopInput();

    /// Adds a node whose body has these inputs and outputs. It has an output for each of the body's.
    Tensors CloseLoop(Node node, std::vector<Port> inputs, std::vector<Port> outputs);

    /// Whether the tensor depends on the elements of a required input, and not just on sizes and lengths.
    bool DependsOnData(Tensor tensor) const { return InfoOf(tensor).dependsOnData; }

    /// Drops the nodes and constants that no output needs.
    void Prune();

    const Graph& GetGraph() const { return m_graph; }
    const std::map<Tensor, Initializer>& Initializers() const { return m_initializers; }
    const std::string& LabelOf(Tensor tensor) const { return m_labels[InfoOf(tensor).label]; }

private:
    struct TensorInfo
    {
        size_t label = 0;
        bool isInLoop = false;
        bool dependsOnData = false;
    };

    const TensorInfo& InfoOf(Tensor tensor) const { return m_tensors[static_cast<size_t>(tensor)]; }
    Tensor Constant(Initializer initializer);
    Tensor NewTensor(bool isInLoop, bool dependsOnData);
    Tensors Append(Node node, size_t outputs, bool isInLoop);

    Graph m_graph;
    std::vector<Node> m_loop;
    std::vector<std::string> m_labels{""};
    std::vector<TensorInfo> m_tensors{TensorInfo()};
    std::map<Tensor, Initializer> m_initializers;
    std::map<Initializer, Tensor> m_knownConstants;
    std::map<std::tuple<Tensors, std::string, Attributes>, Tensors> m_knownNodes;
};
} // namespace lockstep::onnx_export
