// Saves a feed-forward and a recurrent model in the current folder, each with some samples and with the results that
// the C++ API computes from them.
#include <CNTKLibrary.h>
#include <Lockstep/Layers.h>

#include <filesystem>
#include <fstream>

using namespace cntk;

namespace
{
void WriteNumbers(const std::string& file, const float* numbers, size_t count)
{
    std::ofstream stream(file);
    stream.precision(9);
    for (size_t i = 0; i < count; ++i)
        stream << numbers[i] << '\n';
}

void WriteCase(const std::string& name, const Variable& x, const Variable& hidden)
{
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    const FunctionPtr model = Combine({Softmax(Layers::Dense(2)(hidden), L"classes"), Tanh(hidden, L"hidden")});
    model->Save(std::filesystem::path(name + ".model").wstring());

    std::vector<float> samples(5 * x.Shape().TotalSize());
    for (size_t i = 0; i < samples.size(); ++i)
        samples[i] = std::sin(static_cast<float>(i * i));
    WriteNumbers(name + ".txt", samples.data(), samples.size());

    const ValuePtr value = x.HasSequenceAxis() ? Value::CreateSequence(x.Shape(), samples, cpu)
                                               : Value::CreateBatch(x.Shape(), samples, cpu);
    for (const Variable& output : model->Outputs())
    {
        std::unordered_map<Variable, ValuePtr> results{{output, nullptr}};
        model->Evaluate({{x, value}}, results, cpu);
        const NDArrayViewPtr result = results.at(output)->Data();
        WriteNumbers(name + "." + std::filesystem::path(output.Name()).string(), result->DataBuffer<float>(),
                     result->Shape().TotalSize());
    }
}
} // namespace

int main() // NOLINT(bugprone-exception-escape): an exception fails the test
{
    const Variable image = InputVariable({2, 3}, DataType::Float, L"x", {Axis::DefaultBatchAxis()});
    WriteCase("feed-forward", image, Layers::Dense(4, {.activation = Sigmoid})(image));
    const Variable step = InputVariable({3}, DataType::Float, L"x");
    WriteCase("recurrent", step, Layers::LSTM(4)(step));
}
