// onnx-export-benchmark NAME FILE [external]: builds a model, exports it, and prints the export's CPU time in seconds
// and the memory that it adds in MiB. onnx_export.py has the same first four models in PyTorch.
#include "../../Examples/ResNet/Network.h"

#include <Lockstep/TransformerOperators.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

using namespace CNTK;

namespace
{
FunctionPtr Stacked(size_t count, size_t width, const std::function<Layers::Layer()>& makeLayer)
{
    Variable x = InputVariable({width}, DataType::Float, L"x");
    for (size_t i = 0; i < count; ++i)
        x = makeLayer()(x);
    return x;
}

FunctionPtr Wide(size_t layers)
{
    return Stacked(layers, 4096, [] { return Layers::Dense(4096, {.init = ConstantInitializer(0x1p-12)}); });
}

FunctionPtr Deep(size_t layers)
{
    return Stacked(layers, 4, [] { return Layers::Dense(4, {.activation = Tanh}); });
}

// getrusage would count the memory of the parent process too.
long PeakMebibytes()
{
    std::ifstream status("/proc/self/status");
    std::string key;
    while (status >> key && key != "VmHWM:")
        continue;
    long kibibytes = 0;
    status >> kibibytes;
    return kibibytes / 1024;
}
} // namespace

int main(int argc, char** argv)
try
{
    const std::map<std::string, std::function<FunctionPtr()>> models{
        {"resnet", [] { return resnet::Network(InputVariable({32, 32, 3}, DataType::Float, L"x"), 3, 10); }},
        {"lstm", [] { return Stacked(2, 256, [] { return Layers::LSTM(256); }); }},
        {"gru", [] { return Stacked(2, 256, [] { return Layers::GRU(256); }); }},
        {"transformer", [] { return Stacked(4, 256, [] { return Layers::TransformerBlock(4, {.causal = true}); }); }},
        {"1-GiB", [] { return Wide(16); }},
        {"2.25-GiB", [] { return Wide(36); }},
        {"10000-layers", [] { return Deep(10000); }},
        {"40000-layers", [] { return Deep(40000); }}};
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const FunctionPtr model = models.at(arguments.at(0))();
    for (const Parameter& parameter : model->Parameters())
        parameter.Value(); // This runs the initializer.

    const long memory = PeakMebibytes();
    const std::clock_t start = std::clock();
    model->Save(std::filesystem::path(arguments.at(1)).wstring(), ModelFormat::ONNX, arguments.size() > 2);
    std::cout << static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC << ' ' << PeakMebibytes() - memory << '\n';
}
catch (const std::exception& error)
{
    std::cerr << error.what() << '\n';
    return 1;
}
