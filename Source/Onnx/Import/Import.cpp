// Reads an ONNX file, and builds its graph node by node.
#include "Onnx/Import/Initializers.h"
#include "Onnx/Import/Node.h"
#include "Onnx/Import/Ports.h"
#include "Onnx/Onnx.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <unordered_map>

namespace lockstep::importer
{
namespace
{
// The operators have been compared with their definitions up to this version.
constexpr int64_t NewestOpset = 29;

bool IsStandard(const std::string& domain)
{
    return domain.empty() || domain == "ai.onnx";
}

const Operator& OperatorOf(const onnx::NodeProto& node)
{
    static const Operators all = [] {
        Operators merged;
        for (const auto family : {ElementwiseOperators, ShapeOperators, IndexOperators, ReductionOperators,
                                  WindowOperators, NormalizationOperators, ResizeOperators, RecurrentOperators})
            merged.merge(family());
        return merged;
    }();
    const auto found = all.find(node.op_type());
    if (found == all.end())
        ThrowInvalidArgument("this operator is not supported");
    return found->second;
}

int64_t OpsetOf(const onnx::ModelProto& model)
{
    for (const onnx::OperatorSetIdProto& opset : model.opset_import())
        if (IsStandard(opset.domain()))
            return opset.version();
    return 0;
}

CNTK::DataType TypeOf(const onnx::GraphProto& graph, const Inputs& inputs)
{
    std::vector<ElementType> types;
    for (const onnx::ValueInfoProto* input : inputs)
        types.push_back(input->type().tensor_type().elem_type());
    for (const onnx::TensorProto& initializer : graph.initializer())
        types.push_back(initializer.data_type());
    const auto first = std::ranges::find_if(types, IsFloating);
    return first != types.end() && *first == onnx::TensorProto::DOUBLE ? CNTK::DataType::Double : CNTK::DataType::Float;
}

using Names = std::set<std::string_view>;

// Returns the nodes that the outputs depend on, and adds the names of all values in use to `used`. The protobuf parser
// limits the nesting of graphs, and with it this recursion.
std::vector<const onnx::NodeProto*> NeededNodes(const onnx::GraphProto& graph, Names& used)
{
    for (const onnx::ValueInfoProto& output : graph.output())
        used.insert(output.name());
    std::vector<const onnx::NodeProto*> nodes;
    const auto isUsed = [&](const std::string& name) { return !name.empty() && used.contains(name); };
    for (int i = graph.node_size(); i-- > 0;)
    {
        const onnx::NodeProto* node = &graph.node(i);
        if (std::ranges::none_of(node->output(), isUsed))
            continue;
        nodes.push_back(node);
        used.insert(node->input().begin(), node->input().end());
        for (const onnx::AttributeProto& attribute : node->attribute())
            if (attribute.has_g())
                NeededNodes(attribute.g(), used);
    }
    std::ranges::reverse(nodes);
    return nodes;
}

// Builds the graph under one reading of its inputs.
class Translation
{
public:
    Translation(const onnx::ModelProto& model, Builder& builder, Initializers& initializers)
        : m_model(model), m_builder(builder), m_initializers(initializers), m_opset(OpsetOf(model))
    {
        for (const onnx::ValueInfoProto& output : model.graph().output())
            m_outputNames.insert(output.name());
    }

    FunctionPtr Run(const Inputs& inputs, const Reading& reading)
    {
        const Tensors arguments = MakeInputs(m_builder, inputs, reading);
        for (size_t i = 0; i < inputs.size(); ++i)
            m_scopes.back().values.emplace(inputs[i]->name(), arguments[i]);
        const Tensors values = RunGraph(m_model.graph());
        Variables outputs;
        for (const onnx::ValueInfoProto& port : m_model.graph().output())
        {
            try
            {
                outputs.push_back(MakeOutput(values[outputs.size()], port, reading));
            }
            catch (const std::logic_error& error)
            {
                ThrowInvalidArgument("the output {}: {}", Quoted(port.name()), error.what());
            }
        }
        return outputs.size() == 1 ? FunctionPtr(outputs[0]) : CNTK::Combine(outputs);
    }

    size_t NodesDone() const { return m_nodesDone; }

private:
    // The names that one graph defines. Those of a branch end with it, and other branches may use them again.
    struct Scope
    {
        std::unordered_map<std::string_view, const onnx::TensorProto*> stored;
        std::unordered_map<std::string_view, Tensor> values;
    };

    Tensors RunGraph(const onnx::GraphProto& graph)
    {
        if (graph.sparse_initializer_size() != 0)
            ThrowInvalidArgument("sparse initializers are not supported");
        for (const onnx::TensorProto& initializer : graph.initializer())
            m_scopes.back().stored[initializer.name()] = &initializer;
        Names used;
        for (const onnx::NodeProto* node : NeededNodes(graph, used))
        {
            try
            {
                // Long lists of operands are paid for first, so that such a node is refused before it is built.
                m_builder.GetStorage().Spend(int64_t{node->input_size() + node->output_size()} / 16 * 1024);
                // One node may become hundreds of functions, each of which takes a few uids.
                const size_t firstUid = CNTK::Internal::NewUniqueId();
                RunNode(*node, used);
                m_builder.GetStorage().Spend(static_cast<int64_t>(CNTK::Internal::NewUniqueId() - firstUid) * 8);
            }
            catch (const std::logic_error& error)
            {
                ThrowInvalidArgument("the {} node {}: {}", Quoted(node->op_type()), Quoted(LabelOf(*node)),
                                     error.what());
            }
            ++m_nodesDone;
        }
        Tensors outputs;
        for (const onnx::ValueInfoProto& output : graph.output())
            outputs.push_back(ValueOf(output.name()));
        return outputs;
    }

    static const std::string& LabelOf(const onnx::NodeProto& node)
    {
        return node.name().empty() ? node.output(0) : node.name();
    }

    Scope& ScopeOf(const std::string& name)
    {
        for (size_t depth = m_scopes.size(); depth-- > 0;)
            if (m_scopes[depth].values.contains(name) || m_scopes[depth].stored.contains(name))
                return m_scopes[depth];
        ThrowInvalidArgument("{} is no input, initializer or output of an earlier node", Quoted(name));
    }

    Tensor ValueOf(const std::string& name)
    {
        auto& [stored, values] = ScopeOf(name);
        if (!values.contains(name))
            values.emplace(name, m_initializers.Import(m_builder, *stored.at(name), name));
        return values.at(name);
    }

    Tensors OutputsOf(const onnx::NodeProto& proto, Node& node)
    {
        // PyTorch stores equal weights once, such as those of new layers. Each must train by itself.
        if (proto.op_type() == "Identity" && m_model.producer_name() == "pytorch" && node.Has(0))
            if (const Scope& scope = ScopeOf(proto.input(0)); scope.stored.contains(proto.input(0)))
            {
                node.Ignore(0);
                return {m_initializers.Import(m_builder, *scope.stored.at(proto.input(0)), proto.output(0))};
            }
        if (proto.op_type() != "If")
            return OperatorOf(proto)(node);
        const char* name = node[0].Real() != 0 ? "then_branch" : "else_branch";
        const onnx::AttributeProto* branch = node.Find(name, onnx::AttributeProto::GRAPH);
        if (!branch)
            ThrowInvalidArgument("it needs the attribute '{}'", name);
        node.Ignore({"then_branch", "else_branch"});
        m_scopes.emplace_back();
        Tensors outputs = RunGraph(branch->g());
        m_scopes.pop_back();
        return outputs;
    }

    void RunNode(const onnx::NodeProto& proto, const Names& used)
    {
        if (!IsStandard(proto.domain()))
            ThrowInvalidArgument("the operators of the domain {} are not supported", Quoted(proto.domain()));
        if (m_opset < 1 || m_opset > NewestOpset)
            ThrowInvalidArgument("opset {} is not supported: export with one from 9 to {}", m_opset, NewestOpset);
        if (proto.op_type() != "If")
            OperatorOf(proto);
        std::vector<std::optional<Tensor>> inputs;
        for (const std::string& name : proto.input())
            inputs.push_back(name.empty() ? std::nullopt : std::optional(ValueOf(name)));
        Node node(proto, m_builder, m_opset, std::move(inputs));
        const Tensors outputs = OutputsOf(proto, node);
        node.RequireAllRead();

        size_t index = 0;
        for (const std::string& name : proto.output())
        {
            if (!name.empty() && used.contains(name) && index >= outputs.size())
                ThrowInvalidArgument("output {} is not supported", index);
            if (!name.empty() && index < outputs.size())
                m_scopes.back().values.insert_or_assign(name, outputs[index]);
            ++index;
        }
        // An output of the model gets its name from an Alias, and FindByName must find only that.
        const FunctionPtr owner = outputs[0].known ? nullptr : outputs[0].variable.Owner();
        if (owner && owner->Name().empty() && !m_outputNames.contains(LabelOf(proto)))
            owner->SetName(NameOf(LabelOf(proto)));
    }

    const onnx::ModelProto& m_model;
    Builder& m_builder;
    Initializers& m_initializers;
    int64_t m_opset;
    Names m_outputNames;
    std::vector<Scope> m_scopes = std::vector<Scope>(1);
    size_t m_nodesDone = 0;
};

FunctionPtr Translate(const onnx::ModelProto& model, Storage& storage, const CNTK::DeviceDescriptor& device)
{
    const Inputs inputs = InputsOf(model.graph());
    Initializers initializers(model);
    // If no reading works, the one that got furthest most likely shows the real obstacle.
    std::string message;
    size_t furthest = 0;
    for (const Reading& reading : ReadingsOf(model, inputs))
    {
        Builder builder(storage, TypeOf(model.graph(), inputs), device);
        Translation translation(model, builder, initializers);
        try
        {
            return translation.Run(inputs, reading);
        }
        catch (const std::logic_error& error)
        {
            if (message.empty() || translation.NodesDone() > furthest)
                message = error.what();
            furthest = std::max(furthest, translation.NodesDone());
        }
    }
    throw std::runtime_error(message);
}

onnx::ModelProto Parse(const std::filesystem::path& path)
{
    std::ifstream file(path, std::ios::binary);
    if (!file || std::filesystem::is_directory(path))
        ThrowRuntimeError("{}", std::strerror(file ? EISDIR : errno));
    onnx::ModelProto model;
    if (!model.ParseFromIstream(&file) || model.graph().output().empty())
        ThrowRuntimeError("it is damaged, or is not an ONNX model with an output");
    return model;
}
} // namespace
} // namespace lockstep::importer

CNTK::FunctionPtr lockstep::ImportOnnx(const std::filesystem::path& path, const CNTK::DeviceDescriptor& device)
{
    try
    {
        const onnx::ModelProto model = importer::Parse(path);
        importer::Storage storage(std::filesystem::absolute(path).parent_path(), model.ByteSizeLong());
        return importer::Translate(model, storage, device);
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("cannot import {}: {}", path.string(), error.what());
    }
}
