// The ONNX importer's libFuzzer target. Scripts/fuzz builds and runs it.
#include <CNTKLibrary.h>
#include <onnx/onnx_pb.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <unistd.h>

using namespace CNTK;

namespace
{
// The model has a folder of its own, with a file of external weights.
struct ModelFolder
{
    ModelFolder()
    {
        std::filesystem::create_directory(path);
        std::ofstream(path / "data") << std::string(4096, '?');
    }

    ~ModelFolder()
    {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
    }

    std::filesystem::path path = std::filesystem::temp_directory_path() / ("fuzz-onnx-" + std::to_string(getpid()));
};

// Changes a size, an attribute, a stored integer or an edge. Most changes of bytes would only break the encoding.
void Mutate(onnx::GraphProto& graph, std::mt19937& random)
{
    const std::vector<int64_t> extremes{INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 1 << 16, int64_t{1} << 40};
    const auto number = [&]() -> int64_t {
        return random() % 4 == 0 ? extremes[random() % extremes.size()] : static_cast<int64_t>(random() % 10) - 3;
    };
    const auto any = [&](auto* list) {
        return list->empty() ? list->Add()
                             : list->Mutable(static_cast<int>(random() % static_cast<size_t>(list->size())));
    };
    const auto resize = [&](auto* list) {
        random() % 2 == 0 && !list->empty() ? list->RemoveLast() : (void)list->Add();
    };
    onnx::NodeProto& node = *any(graph.mutable_node());
    const auto dims = [&] {
        return any(graph.mutable_input())->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    };
    switch (random() % 9)
    {
    case 0: return any(dims())->set_dim_value(number());
    case 1: return any(dims())->set_dim_param(random() % 2 == 0 ? "batch" : "steps");
    case 2: return resize(dims());
    case 3: *any(node.mutable_input()) = *any(any(graph.mutable_node())->mutable_input()); return;
    case 4: return node.set_op_type(any(graph.mutable_node())->op_type());
    case 5: return graph.mutable_output(0)->set_name(*any(node.mutable_output()));
    case 6:
        if (std::string& bytes = *any(graph.mutable_initializer())->mutable_raw_data(); bytes.size() >= 8)
        {
            const int64_t value = number();
            std::memcpy(&bytes[random() % (bytes.size() / 8) * 8], &value, 8);
        }
        return;
    default:
        if (node.attribute().empty())
            return;
        onnx::AttributeProto& attribute = *any(node.mutable_attribute());
        attribute.set_i(number());
        attribute.set_f(static_cast<float>(number()));
        *any(attribute.mutable_ints()) = number();
    }
}
} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" size_t LLVMFuzzerMutate(unsigned char* data, size_t size, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(unsigned char* data, size_t size, size_t capacity, unsigned seed)
{
    std::mt19937 random(seed);
    onnx::ModelProto model;
    if (random() % 4 == 0 || !model.ParseFromArray(data, static_cast<int>(size)) || model.graph().output().empty())
        return LLVMFuzzerMutate(data, size, capacity);
    Mutate(*model.mutable_graph(), random);
    return model.SerializeToArray(data, static_cast<int>(capacity)) ? model.ByteSizeLong() : size;
}

extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size)
{
    static const ModelFolder folder;
    const std::filesystem::path file = folder.path / "model.onnx";
    std::ofstream(file, std::ios::binary)
        .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    FunctionPtr model;
    try
    {
        model = Function::Load(file.wstring(), cpu, ModelFormat::ONNX);
    }
    catch (const std::runtime_error&)
    {
        return 0;
    }

    // Any model that imports must also save, and then load with the same numbers of parameters and outputs.
    std::vector<unsigned char> saved;
    model->Save(saved);
    const FunctionPtr again = Function::Load(reinterpret_cast<const char*>(saved.data()), saved.size(), cpu);
    if (again->Parameters().size() != model->Parameters().size() || again->Outputs().size() != model->Outputs().size())
        std::abort();
    return 0;
}
// NOLINTEND(readability-identifier-naming)
