#include "Onnx/Export/ModelWriter.h"

#include "Base/Arithmetic.h"
#include "Base/Errors.h"
#include "Base/Files.h"
#include "Onnx/Onnx.h"

#include <onnx/checker.h>

#include <climits>
#include <ostream>
#include <random>
#include <set>

namespace lockstep::onnx_export
{
namespace
{
constexpr int64_t Opset = 17;
constexpr int64_t IrVersion = 8; // The version of the file format that came with that opset.

void SetAttribute(onnx::AttributeProto& proto, const Attributes::mapped_type& attribute)
{
    if (const auto* integer = std::get_if<int64_t>(&attribute))
    {
        proto.set_type(onnx::AttributeProto::INT);
        proto.set_i(*integer);
    }
    else if (const auto* real = std::get_if<float>(&attribute))
    {
        proto.set_type(onnx::AttributeProto::FLOAT);
        proto.set_f(*real);
    }
    else if (const auto* text = std::get_if<std::string>(&attribute))
    {
        proto.set_type(onnx::AttributeProto::STRING);
        proto.set_s(*text);
    }
    else if (const auto* integers = std::get_if<Ints>(&attribute))
    {
        proto.set_type(onnx::AttributeProto::INTS);
        proto.mutable_ints()->Add(integers->begin(), integers->end());
    }
    else
    {
        proto.set_type(onnx::AttributeProto::STRINGS);
        for (const std::string& item : std::get<std::vector<std::string>>(attribute))
            proto.add_strings(item);
    }
}

// Turns the builder's structs into ONNX's messages.
class Serializer
{
public:
    explicit Serializer(const Builder& builder) : m_builder(builder)
    {
        for (const auto* ports : {&builder.GetGraph().inputs, &builder.GetGraph().outputs})
            for (const Port& port : *ports)
                m_portNames.insert(m_ports[port.tensor] = port.name);
    }

    std::string NameOf(Tensor tensor) const
    {
        if (tensor == Tensor::Absent)
            return "";
        if (const auto port = m_ports.find(tensor); port != m_ports.end())
            return port->second;
        std::string name = fmt::format("{}/{}", m_builder.LabelOf(tensor), static_cast<size_t>(tensor));
        while (m_portNames.contains(name))
            name += '_';
        return name;
    }

    void Fill(onnx::ValueInfoProto& proto, const Port& port, bool hasShape) const
    {
        proto.set_name(NameOf(port.tensor));
        onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
        type.set_elem_type(static_cast<int>(port.element));
        if (!hasShape)
            return;
        onnx::TensorShapeProto& shape = *type.mutable_shape();
        for (const Port::Dimension& dimension : port.shape)
        {
            onnx::TensorShapeProto::Dimension& added = *shape.add_dim();
            if (const auto* size = std::get_if<int64_t>(&dimension))
                added.set_dim_value(*size);
            else if (!std::get<std::string>(dimension).empty())
                added.set_dim_param(std::get<std::string>(dimension));
        }
    }

    void Fill(onnx::TensorProto& proto, Tensor tensor, const Initializer& initializer) const
    {
        proto.set_name(NameOf(tensor));
        proto.set_data_type(static_cast<int>(initializer.element));
        proto.mutable_dims()->Add(initializer.dims.begin(), initializer.dims.end());
        if (initializer.isParameter)
            proto.set_doc_string(ParameterMark);
        if (!initializer.weights)
            proto.set_raw_data(initializer.bytes);
    }

    void Fill(onnx::GraphProto& proto, const Graph& graph, bool isMain) const
    {
        for (const Port& input : graph.inputs)
            Fill(*proto.add_input(), input, isMain);
        for (const Port& output : graph.outputs)
            Fill(*proto.add_output(), output, isMain);
        for (const Node& node : graph.nodes)
            Fill(*proto.add_node(), node);
    }

private:
    void Fill(onnx::NodeProto& proto, const Node& node) const
    {
        proto.set_op_type(node.op);
        proto.set_name(NameOf(node.outputs.front()));
        for (const Tensor input : node.inputs)
            proto.add_input(NameOf(input));
        for (const Tensor output : node.outputs)
            proto.add_output(NameOf(output));
        for (const auto& [name, value] : node.attributes)
        {
            onnx::AttributeProto& attribute = *proto.add_attribute();
            attribute.set_name(name);
            SetAttribute(attribute, value);
        }
        if (!node.body)
            return;
        onnx::AttributeProto& body = *proto.add_attribute();
        body.set_name("body");
        body.set_type(onnx::AttributeProto::GRAPH);
        body.mutable_g()->set_name(proto.name() + "/body");
        Fill(*body.mutable_g(), *node.body, false);
    }

    const Builder& m_builder;
    std::map<Tensor, std::string> m_ports;
    std::set<std::string> m_portNames;
};

// The checker would look for external weights on the disk, so it sees all weights as inputs.
void Check(onnx::ModelProto& model, const Builder& builder, const Serializer& serializer)
{
    onnx::GraphProto& graph = *model.mutable_graph();
    const int inputs = graph.input_size();
    for (const auto& [tensor, initializer] : builder.Initializers())
        if (initializer.weights)
            serializer.Fill(*graph.add_input(),
                            {tensor, initializer.element, "", {initializer.dims.begin(), initializer.dims.end()}},
                            true);
    try
    {
        onnx::checker::check_model(model);
    }
    catch (const onnx::checker::ValidationError& error)
    {
        ThrowLogicError("the exported model is not valid, which is a fault in Lockstep: {}", error.what());
    }
    graph.mutable_input()->DeleteSubrange(inputs, graph.input_size() - inputs);
}

struct StoredWeights
{
    onnx::TensorProto* proto;
    const NDArrayView* view;
    size_t offset = 0;

    size_t Bytes() const { return ByteSize(view->GetDataType(), view->Shape()); }
};

void Embed(const StoredWeights& weights)
{
    std::string& bytes = *weights.proto->mutable_raw_data();
    bytes.resize(weights.Bytes());
    ReadElements(*weights.view, 0, weights.view->Shape().TotalSize(), weights.view->GetDataType(), bytes.data());
}

// A tensor that begins on a page can be mapped into memory.
void PlaceInFile(std::vector<StoredWeights>& all, const std::string& fileName)
{
    constexpr size_t page = 4096;
    constexpr size_t cacheLine = 64;
    size_t end = 0;
    for (StoredWeights& weights : all)
    {
        const size_t alignment = weights.Bytes() < page ? cacheLine : page;
        weights.offset = CeilDivide(end, alignment) * alignment;
        end = weights.offset + weights.Bytes();
        weights.proto->set_data_location(onnx::TensorProto::EXTERNAL);
        for (const auto& [key, value] :
             {std::pair("location", fileName), std::pair("offset", std::to_string(weights.offset)),
              std::pair("length", std::to_string(weights.Bytes()))})
        {
            onnx::StringStringEntryProto& entry = *weights.proto->add_external_data();
            entry.set_key(key);
            entry.set_value(value);
        }
    }
}

void WriteWeights(std::ostream& file, const std::vector<StoredWeights>& all)
{
    constexpr size_t mostElementsAtOnce = size_t{1} << 18;
    std::string buffer;
    size_t end = 0;
    for (const StoredWeights& weights : all)
    {
        file << std::string(weights.offset - end, '\0');
        end = weights.offset + weights.Bytes();
        const NDArrayView& view = *weights.view;
        const size_t size = view.Shape().TotalSize();
        const size_t piece = view.IsSparse() ? size : mostElementsAtOnce;
        for (size_t first = 0; first < size; first += piece)
        {
            const size_t count = std::min(piece, size - first);
            buffer.resize(count * DataTypeSize(view.GetDataType()));
            ReadElements(view, first, count, view.GetDataType(), buffer.data());
            file << buffer;
        }
    }
}

// Two files cannot be replaced at once, and the old model would run with the new weights without any complaint. So it
// is moved away before they take the place of its own, and comes back only if they never do.
void ReplaceWeights(const std::filesystem::path& path, const std::filesystem::path& dataPath,
                    const std::vector<StoredWeights>& weights)
{
    const std::filesystem::path aside =
        path.parent_path() / fmt::format(".lockstep-{:08x}.old", std::random_device()());
    std::error_code ignored; // There may be no old files, and another rank may be saving to the same path.
    const auto oldTime = last_write_time(dataPath, ignored);
    try
    {
        ReplaceFile(dataPath, [&](std::ostream& file) {
            WriteWeights(file, weights);
            if (!file.flush())
                return;
            std::error_code error;
            std::filesystem::rename(path, aside, error);
            if (error && error != std::errc::no_such_file_or_directory)
                ThrowRuntimeError("cannot write '{}': {}", path.string(), error.message());
            SyncFolderOf(path);
        });
    }
    catch (...)
    {
        if (last_write_time(dataPath, ignored) == oldTime)
            std::filesystem::rename(aside, path, ignored);
        std::filesystem::remove(aside, ignored);
        throw;
    }
    std::filesystem::remove(aside, ignored);
}
} // namespace

void WriteModel(const Builder& builder, const std::string& name, const std::filesystem::path& path,
                bool externalWeights)
{
    onnx::ModelProto model;
    model.set_ir_version(IrVersion);
    model.set_producer_name("Lockstep");
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain("");
    opset.set_version(Opset);
    onnx::GraphProto& graph = *model.mutable_graph();
    graph.set_name(name);
    const Serializer serializer(builder);
    serializer.Fill(graph, builder.GetGraph(), true);
    for (const auto& [tensor, initializer] : builder.Initializers())
        if (!initializer.weights)
            serializer.Fill(*graph.add_initializer(), tensor, initializer);
    Check(model, builder, serializer);

    constexpr size_t framing = 16; // More than protobuf adds to the bytes of a tensor.
    std::vector<StoredWeights> weights;
    size_t bytes = 0;
    for (const auto& [tensor, initializer] : builder.Initializers())
    {
        if (!initializer.weights)
            continue;
        const StoredWeights& added = weights.emplace_back(graph.add_initializer(), initializer.weights.get());
        serializer.Fill(*added.proto, tensor, initializer);
        bytes += added.Bytes() + framing;
    }

    const std::filesystem::path dataPath = path.native() + ".data";
    const bool hasDataFile = !weights.empty() && (externalWeights || model.ByteSizeLong() + bytes >= INT_MAX);
    if (std::error_code ignored; hasDataFile && (is_symlink(path, ignored) || is_other(path, ignored)))
        ThrowInvalidArgument("cannot write '{}': a model with external weights must be a regular file, and not a link "
                             "or a device, because the weights are found beside it",
                             path.string());
    if (hasDataFile)
        PlaceInFile(weights, dataPath.filename());
    else
        std::ranges::for_each(weights, Embed);

    // Neither file replaces an old one before both have been written.
    ReplaceFile(path, [&](std::ostream& file) {
        if (!model.SerializeToOstream(&file) && file)
            ThrowRuntimeError("cannot write {}: the graph alone is larger than ONNX's limit of 2 GiB", path.string());
        if (file.flush() && hasDataFile)
            ReplaceWeights(path, dataPath, weights);
    });
}
} // namespace lockstep::onnx_export
