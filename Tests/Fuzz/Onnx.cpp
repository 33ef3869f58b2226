// The ONNX importer's libFuzzer target. Scripts/fuzz builds and runs it.
#include <CNTKLibrary.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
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
} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size)
{
    static const ModelFolder folder;
    const std::filesystem::path file = folder.path / "model.onnx";
    std::ofstream(file, std::ios::binary).write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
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
