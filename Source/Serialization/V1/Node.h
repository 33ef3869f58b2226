// A node of a V1 file, and the readers that convert nodes to variables.
#pragma once

#include "Lockstep/Operators.h"
#include "Serialization/V1/Cursor.h"

#include <algorithm>
#include <map>
#include <optional>

namespace lockstep::v1
{
using CNTK::NDShape;
using CNTK::Variable;

struct Node;

/// A node whose inputs have been converted.
struct Use
{
    /// Throws if there is no such input.
    Node& Input(size_t index) const;
    Variable operator[](size_t index) const;
    std::vector<Variable> All() const;

    /// Reshapes an input. A parameter that nothing has used yet is given the shape directly, without a Reshape.
    Variable Reshaped(size_t index, const NDShape& shape) const;

    /// A constant with these elements, on the model's device.
    Variable Constant(const CNTK::NDArrayViewPtr& value, const NDShape& shape) const;

    Node& node;
    const std::wstring& name;
    CNTK::DeviceDescriptor device;
};

using Maker = std::function<Variable(const Use&)>;

struct Node
{
    std::wstring name;
    std::wstring operation;
    CNTK::DataType type = CNTK::DataType::Float;
    std::vector<Node*> inputs;
    Maker make;
    std::optional<NDShape> delayedShape; ///< Set only for a delay, whose input may depend on the delay.
    double learningRateMultiplier = 1;
    bool isStatistic = false;

    Variable variable;
    Variable standIn; ///< A placeholder for a delay's first input, until the graph is complete.
    bool isUsed = false;
};

/// The fields that follow a node's name.
struct Fields
{
    Cursor& file;
    size_t version;
    Node& node;
};

/// Maps CNTK's name for an operation to the function that reads the fields of such a node.
using NodeReaders = std::map<std::wstring_view, std::function<Maker(const Fields&)>>;
void AddPlainNodes(NodeReaders& readers);
void AddStoredNodes(NodeReaders& readers);
void AddShapeNodes(NodeReaders& readers);
void AddSequenceNodes(NodeReaders& readers);
void AddImageNodes(NodeReaders& readers);

/// V1 counts static axes from 1, and uses special numbers for the other kinds of axis.
CNTK::Axis AxisOf(int number);
} // namespace lockstep::v1
