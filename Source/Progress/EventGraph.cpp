#include "Progress/EventGraph.h"

#include "Base/Text.h"
#include "Graph/Traversal.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace lockstep
{
namespace
{
using CNTK::FunctionPtr;
using CNTK::Variable;
using Node = tensorboard::Graph::Node;

void DescribeOutputs(Node& node, const std::vector<Variable>& outputs)
{
    auto& shapes = *node.add_attributes();
    shapes.set_key("_output_shapes");
    for (const Variable& output : outputs)
    {
        auto& shape = *shapes.mutable_value()->mutable_list()->add_shapes();
        shape.set_is_unknown(output.Shape().IsUnknown());
        for (size_t axis = 0; !output.Shape().IsUnknown() && axis < output.Shape().Rank(); ++axis)
            shape.add_dimensions()->set_size(std::max<int64_t>(static_cast<int64_t>(output.Shape()[axis]), -1));
    }
    const CNTK::DataType element = outputs.front().GetDataType();
    if (element != CNTK::DataType::Float && element != CNTK::DataType::Double)
        return;
    auto& type = *node.add_attributes();
    type.set_key("dtype");
    type.mutable_value()->set_element_type(element == CNTK::DataType::Float ? 1 : 2);
}

// The builder uses a work list instead of recursion, because a graph may be very deep or have loops.
class GraphBuilder
{
public:
    tensorboard::Graph Build(const FunctionPtr& model) &&
    {
        for (const Variable& output : model->Outputs())
            Reference({output, ""});
        for (; !m_unconnected.empty(); m_unconnected.pop_front())
        {
            const auto& [node, function, scope] = m_unconnected.front();
            for (const Variable& operand : function->Inputs())
                node->add_inputs(Reference({operand, scope}));
        }
        return std::move(m_graph);
    }

private:
    struct Scoped
    {
        Variable variable;
        std::string scope;
    };

    struct Unconnected
    {
        Node* node;
        FunctionPtr function;
        std::string scope;
    };

    // Names in a model may repeat, and hold characters that mean something to TensorBoard.
    std::string NewName(const std::string& scope, const std::wstring& name, const std::wstring& uid)
    {
        std::string stem = ToUtf8(name.empty() ? uid : name);
        std::ranges::replace_if(stem, [](char c) { return c == '/' || c == ':' || c == '^' || c == ' '; }, '_');
        std::string unique = scope + stem;
        for (size_t& repeats = m_repeats[unique]; !m_names.insert(unique).second;)
            unique = fmt::format("{}{}_{}", scope, stem, ++repeats);
        return unique;
    }

    Node& AddNode(const std::string& name, const std::wstring& op, const std::vector<Variable>& outputs)
    {
        Node& node = *m_graph.add_nodes();
        node.set_name(name);
        node.set_op(ToUtf8(op));
        DescribeOutputs(node, outputs);
        return node;
    }

    Scoped EnterBlock(const FunctionPtr& block, const Scoped& output)
    {
        const auto [entry, isNew] = m_functions.try_emplace(block);
        if (isNew)
        {
            entry->second = NewName(output.scope, block->Name(), block->OpName());
            for (const auto& [inner, outer] : block->BlockArgumentsMapping())
                m_arguments.emplace(inner, Scoped{outer, output.scope});
        }
        return {block->BlockRoot()->Outputs().at(OutputIndex(output.variable)), entry->second + "/"};
    }

    // Returns the name by which other nodes list this variable as an input, and adds the variable's node if it is
    // missing.
    std::string Reference(Scoped at)
    {
        for (;;)
        {
            if (const auto argument = m_arguments.find(at.variable); argument != m_arguments.end())
                at = argument->second;
            else if (at.variable.IsOutput() && at.variable.Owner()->IsBlock())
                at = EnterBlock(at.variable.Owner(), at);
            else
                break;
        }
        const Variable& variable = at.variable;
        if (!variable.IsOutput())
        {
            const auto [entry, isNew] = m_leaves.try_emplace(variable);
            if (isNew)
                AddNode(entry->second = NewName(at.scope, variable.Name(), variable.Uid()),
                        variable.IsConstant() ? L"Const" : VariableKindName(variable.Kind()), {variable});
            return entry->second;
        }
        const FunctionPtr owner = variable.Owner();
        const auto [entry, isNew] = m_functions.try_emplace(owner);
        if (isNew)
        {
            entry->second = NewName(at.scope, owner->Name(), owner->Uid());
            m_unconnected.push_back({&AddNode(entry->second, owner->OpName(), owner->Outputs()), owner, at.scope});
        }
        const size_t index = OutputIndex(variable);
        return index == 0 ? entry->second : fmt::format("{}:{}", entry->second, index);
    }

    tensorboard::Graph m_graph;
    std::deque<Unconnected> m_unconnected;
    std::unordered_map<FunctionPtr, std::string> m_functions;
    std::unordered_map<Variable, std::string> m_leaves;
    std::unordered_map<Variable, Scoped> m_arguments; // What the placeholders of blocks stand for.
    std::unordered_set<std::string> m_names;
    std::unordered_map<std::string, size_t> m_repeats;
};
} // namespace

tensorboard::Graph EventGraphOf(const FunctionPtr& model)
{
    return GraphBuilder().Build(model);
}
} // namespace lockstep
