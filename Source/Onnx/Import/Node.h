// One node of an ONNX graph, as the function that imports its operator sees it.
#pragma once

#include "Onnx/Import/Arithmetic.h"

#include <map>

namespace lockstep::importer
{
/// It notes which inputs and attributes are read, so that one that an operator does not handle is never ignored.
class Node
{
public:
    Node(const onnx::NodeProto& proto, Builder& builder, int64_t opset, std::vector<std::optional<Tensor>> inputs);

    Builder& GetBuilder() const { return m_builder; }
    int64_t Opset() const { return m_opset; }
    size_t OutputCount() const { return static_cast<size_t>(m_proto.output_size()); }

    bool Has(size_t input) const { return input < m_inputs.size() && m_inputs[input]; }
    const Tensor& operator[](size_t input);
    Tensors AllInputs();

    /// Returns null if the node lacks the attribute, and throws if it has another type.
    const onnx::AttributeProto* Find(std::string_view name, onnx::AttributeProto::AttributeType type);

    /// These throw if the attribute is missing and there is no fallback.
    int64_t Int(std::string_view name, std::optional<int64_t> fallback = {});
    double Real(std::string_view name, std::optional<double> fallback = {});
    std::string Text(std::string_view name, std::optional<std::string_view> fallback = {});

    /// These give an empty list for a missing attribute.
    Integers Ints(std::string_view name);
    std::vector<double> Reals(std::string_view name);

    /// Reads a list that older opsets give as an attribute, and newer ones as an input.
    Integers Ints(std::string_view name, size_t input);

    /// Accepts attributes or an input that have no bearing on the result.
    void Ignore(std::initializer_list<std::string_view> names);
    void Ignore(size_t input);

    /// Throws unless the attribute is missing or has this value.
    void Require(std::string_view name, int64_t value);

    void RequireAllRead() const;

private:
    const onnx::NodeProto& m_proto;
    Builder& m_builder;
    int64_t m_opset;
    std::vector<std::optional<Tensor>> m_inputs;
    std::vector<bool> m_isInputRead;
    std::set<const onnx::AttributeProto*> m_readAttributes;
};

/// Turns an axis that may count from the end into an index.
size_t AxisIndex(int64_t axis, size_t rank);

/// Like AxisIndex, and also throws if an axis occurs twice.
Axes AxisIndices(const Integers& axes, size_t rank);

/// Computes the first outputs of a node. It is an error if the graph uses a later one.
using Operator = std::function<Tensors(Node&)>;
using Operators = std::map<std::string, Operator, std::less<>>;

/// Makes an Operator from a function that returns the only output.
Operator Single(std::function<Tensor(Node&)> function);

Operators ElementwiseOperators();
Operators ShapeOperators();
Operators IndexOperators();
Operators ReductionOperators();
Operators WindowOperators();
Operators NormalizationOperators();
Operators ResizeOperators();
Operators RecurrentOperators();
} // namespace lockstep::importer
