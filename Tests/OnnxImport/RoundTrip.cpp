// Exports networks and imports them again. They must give the same results, take the same training steps, and save.
#include <CNTKLibrary.h>
#include <Lockstep/Layers.h>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>
#include <unistd.h>

using namespace CNTK;
using namespace CNTK::Layers;

namespace
{
using Sequences = std::vector<std::vector<float>>;

void Require(bool condition, const char* fault)
{
    if (!condition)
        throw std::runtime_error(fault);
}

Sequences RandomData(const Variable& x)
{
    std::mt19937 generator(1);
    Sequences data;
    for (const size_t steps : {2U, 5U, 3U})
    {
        std::vector<float>& sequence = data.emplace_back((x.HasSequenceAxis() ? steps : 1) * x.Shape().TotalSize());
        std::generate(sequence.begin(), sequence.end(), [&] { return static_cast<float>(generator() % 200) / 100 - 1; });
    }
    return data;
}

std::unordered_map<Variable, ValuePtr> ArgumentsOf(const FunctionPtr& model)
{
    const Variable x = model->Arguments().at(0);
    return {{x, Value::Create(x.Shape(), RandomData(x), DeviceDescriptor::CPUDevice())}};
}

std::vector<float> Results(const FunctionPtr& model)
{
    std::unordered_map<Variable, ValuePtr> outputs{{model->Output(), nullptr}};
    model->Evaluate(ArgumentsOf(model), outputs, DeviceDescriptor::CPUDevice());
    Sequences sequences;
    outputs[model->Output()]->CopyVariableValueTo(model->Output(), sequences);
    std::vector<float> all;
    for (const std::vector<float>& sequence : sequences)
        all.insert(all.end(), sequence.begin(), sequence.end());
    return all;
}

bool AreClose(const std::vector<float>& a, const std::vector<float>& b)
{
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](float x, float y) { return std::abs(x - y) < 1e-4F; });
}

// Returns the losses of a few steps.
std::vector<float> Train(const FunctionPtr& model)
{
    const FunctionPtr loss = ReduceMean(Square(Constant::Scalar(1.0F) - model), Axis::AllStaticAxes());
    const auto trainer = CreateTrainer(model, loss, {SGDLearner(model->Parameters(), LearningRateSchedule(0.01, 1))});
    std::vector<float> losses;
    for (int step = 0; step < 3; ++step)
    {
        trainer->TrainMinibatch(ArgumentsOf(model), false, DeviceDescriptor::CPUDevice());
        losses.push_back(static_cast<float>(trainer->PreviousMinibatchLossAverage()));
    }
    return losses;
}

// The exporter joins the biases of a recurrence and cuts those into two, so such a model takes other steps.
void Check(const Variable& x, const Layer& network, bool trainsAlike = true)
{
    const std::filesystem::path path = "round-trip-" + std::to_string(getpid()) + ".onnx";
    const FunctionPtr original = Alias(network(x), L"y");
    original->Save(path.wstring(), ModelFormat::ONNX);
    const FunctionPtr imported = Function::Load(path.wstring(), DeviceDescriptor::CPUDevice(), ModelFormat::ONNX);
    std::filesystem::remove(path);

    const Variable input = imported->Arguments().at(0);
    Require(input.Name() == L"x" && imported->Output().Name() == L"y", "a name differs");
    Require(input.Shape() == x.Shape() && imported->Output().Shape() == original->Output().Shape(), "a shape differs");
    Require(input.DynamicAxes() == x.DynamicAxes(), "the dynamic axes differ");
    Require(AreClose(Results(imported), Results(original)), "the results differ");

    const std::vector<float> losses = Train(imported);
    Require(losses.back() < losses.front(), "it does not learn");
    Require(!trainsAlike || AreClose(losses, Train(original)), "the losses differ");

    std::vector<unsigned char> saved;
    imported->Save(saved);
    const FunctionPtr again = Function::Load(reinterpret_cast<const char*>(saved.data()), saved.size());
    Require(AreClose(Results(again), Results(imported)), "the saved model differs");
}
} // namespace

int main()
{
    int failures = 0;
    const auto check = [&](const char* name, const Variable& x, const Layer& network, bool trainsAlike = true) {
        try
        {
            Check(x, network, trainsAlike);
        }
        catch (const std::exception& error)
        {
            std::cerr << name << ": " << error.what() << '\n';
            ++failures;
        }
    };
    const auto relu = [](const Variable& x) { return ReLU(x); };
    const auto softmax = [](const Variable& x) { return Softmax(x); };
    for (const std::vector<Axis>& axes : {{Axis::DefaultBatchAxis()}, Axis::DefaultInputVariableDynamicAxes()})
    {
        const Variable vector = InputVariable({4}, DataType::Float, L"x", axes);
        const Variable image = InputVariable({7, 6, 2}, DataType::Float, L"x", axes);
        check("dense", vector, Sequential({Dense(5), relu, LayerNorm(), Dense(3), softmax}));
        check("convolutional", image,
              Sequential({Layers::Convolution(4, {3, 3}), Layers::BatchNormalization({.spatial = true}), relu, MaxPooling({2, 2}), Dense(3)}));
    }
    return failures == 0 ? 0 : 1;
}
