// Times one evaluation through the C++ API and through the C interface. It saves its models in the current folder, and
// prints a line for each: its name, the samples in a call, and the microseconds of CPU time in C++ and in C.
#include <CNTKLibrary.h>
#include <CNTKLibraryC.h>
#include <Lockstep/Layers.h>

#include <ctime>
#include <filesystem>

using namespace cntk;

namespace
{
// Returns the best of several rounds.
double Microseconds(const std::function<void()>& call)
{
    double best = INFINITY;
    for (size_t round = 0, calls = 1; round < 5;)
    {
        const std::clock_t start = std::clock();
        for (size_t i = 0; i < calls; ++i)
            call();
        const double elapsed = static_cast<double>(std::clock() - start) * 1e6 / CLOCKS_PER_SEC;
        if (elapsed < 2e4)
        {
            calls *= 2;
            continue;
        }
        best = std::min(best, elapsed / static_cast<double>(calls));
        ++round;
    }
    return best;
}

void Check(const CNTK_StatusCode& status)
{
    if (status.value != CNTK_SUCCESS)
        throw std::runtime_error(status.description);
}

void Time(const std::string& name, const Variable& x, uint32_t samples, const Layers::Layer& network)
{
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    const std::filesystem::path file = name + ".model";
    const FunctionPtr model = Softmax(network(x), L"y");
    model->Save(file.wstring());

    std::vector<float> data(x.Shape().TotalSize() * samples, 0.5F);
    const double inCpp = Microseconds([&] {
        std::unordered_map<Variable, ValuePtr> outputs{{model, nullptr}};
        model->Evaluate({{x, Value::CreateSequence(x.Shape(), data, cpu)}}, outputs, cpu);
    });

    CNTK_ModelHandle handle = nullptr;
    Check(CNTK_LoadModel(file.c_str(), nullptr, &handle));
    std::vector<uint32_t> shape(x.Shape().Dimensions().begin(), x.Shape().Dimensions().end());
    shape.push_back(samples);
    const CNTK_Value value{{shape.data(), static_cast<uint32_t>(shape.size())}, data.data()};
    std::string inputName = "x";
    std::string outputName = "y";
    const CNTK_Variable input{inputName.data(), {}};
    const CNTK_Variable output{outputName.data(), {}};
    const bool reset = true;
    CNTK_Value* result = nullptr;
    const double inC =
        Microseconds([&] { Check(CNTK_EvaluateSequence(handle, &input, &value, &reset, 1, &output, 1, &result)); });
    CNTK_CleanValue(result);
    CNTK_ReleaseArray(result);
    CNTK_ReleaseModel(handle);
    std::printf("%s %u %f %f\n", name.c_str(), samples, inCpp, inC);
}
} // namespace

int main() // NOLINT(bugprone-exception-escape): an exception ends the benchmark
{
    using namespace Layers;
    const auto input = [](const NDShape& shape) {
        return InputVariable(shape, DataType::Float, L"x", {Axis::DefaultBatchAxis()});
    };
    const auto convolution = [](size_t i) {
        return Sequential(
            {Convolution(32 << i, {3, 3}, {.activation = ReLU, .pad = true}), MaxPooling({2, 2}, {.stride = 2})});
    };
    Time("small", input({4}), 1, Sequential({Dense(16, {.activation = ReLU}), Dense(3)}));
    Time("wide", input({1024}), 1, LayerStack(4, [](size_t) { return Dense(1024, {.activation = ReLU}); }));
    Time("convolutional", input({112, 112, 3}), 1, Sequential({LayerStack(4, convolution), Dense(100)}));
    Time("recurrent", InputVariable({64}, DataType::Float, L"x"), 50, Sequential({LSTM(256), Dense(10)}));
}
