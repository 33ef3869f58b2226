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
        std::generate(sequence.begin(), sequence.end(),
                      [&] { return static_cast<float>(generator() % 200) / 100 - 1; });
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

FunctionPtr Imported(const FunctionPtr& model)
{
    const std::filesystem::path path = "round-trip-" + std::to_string(getpid()) + ".onnx";
    model->Save(path.wstring(), ModelFormat::ONNX);
    FunctionPtr imported = Function::Load(path.wstring(), DeviceDescriptor::CPUDevice(), ModelFormat::ONNX);
    std::filesystem::remove(path);
    return imported;
}

// ONNX's default momentum keeps nine tenths of the running mean after a minibatch of 32.
void CheckRunningMean()
{
    const Variable x = InputVariable({1}, DataType::Float, L"x", {Axis::DefaultBatchAxis()});
    const Constant mean({1}, 5.0F, DeviceDescriptor::CPUDevice(), L"mean");
    const FunctionPtr model = Imported(CNTK::BatchNormalization(x, Parameter({1}, 1.0F), Parameter({1}, 0.0F), mean,
                                                                Constant({1}, 1.0F), Constant::Scalar(0.0F), true));
    const auto trainer = CreateTrainer(model, model, {SGDLearner(model->Parameters(), LearningRateSchedule(0.0))});
    const ValuePtr batch = Value::CreateBatch({1}, std::vector(32, 15.0F), DeviceDescriptor::CPUDevice());
    trainer->TrainMinibatch({{model->Arguments()[0], batch}}, false, DeviceDescriptor::CPUDevice());
    std::vector<float> means;
    for (const Constant& constant : model->Constants())
        if (constant.Name().starts_with(L"mean"))
            means.push_back(constant.Value()->AsScalar<float>());
    Require(AreClose(means, {6}), "the running mean differs");
}

void Check(const Variable& x, const Layer& network)
{
    const FunctionPtr original = Alias(network(x), L"y");
    const FunctionPtr imported = Imported(original);
    const Variable input = imported->Arguments().at(0);
    Require(input.Name() == L"x" && imported->Output().Name() == L"y", "a name differs");
    Require(input.Shape() == x.Shape() && imported->Output().Shape() == original->Output().Shape(), "a shape differs");
    Require(input.DynamicAxes() == x.DynamicAxes(), "the dynamic axes differ");
    Require(AreClose(Results(imported), Results(original)), "the results differ");

    const std::vector<float> losses = Train(imported);
    Require(losses.back() < losses.front(), "it does not learn");
    Require(AreClose(losses, Train(original)), "the losses differ");

    std::vector<unsigned char> saved;
    imported->Save(saved);
    const FunctionPtr again = Function::Load(reinterpret_cast<const char*>(saved.data()), saved.size());
    Require(AreClose(Results(again), Results(imported)), "the saved model differs");
}
} // namespace

int main()
try
{
    int failures = 0;
    const auto attempt = [&](const char* name, const std::function<void()>& test) {
        try
        {
            test();
        }
        catch (const std::exception& error)
        {
            std::cerr << name << ": " << error.what() << '\n';
            ++failures;
        }
    };
    const auto check = [&](const char* name, const Variable& x, const Layer& network) {
        attempt(name, [&] { Check(x, network); });
    };
    attempt("batch normalization", CheckRunningMean);
    const auto relu = [](const Variable& x) { return ReLU(x); };
    const auto scale = [](const Variable& x) { return ElementTimes(x, Constant(x.Shape(), 0.5F)); };
    const auto softmax = [](const Variable& x) { return Softmax(x); };
    for (const std::vector<Axis>& axes : {{Axis::DefaultBatchAxis()}, Axis::DefaultInputVariableDynamicAxes()})
    {
        const Variable vector = InputVariable({4}, DataType::Float, L"x", axes);
        const Variable image = InputVariable({7, 6, 2}, DataType::Float, L"x", axes);
        check("dense", vector, Sequential({scale, Dense(5), relu, LayerNorm(), Dense(3), softmax}));
        check("convolutional", image,
              Sequential({Layers::Convolution(4, {3, 3}), Layers::BatchNormalization({.spatial = true}), relu,
                          MaxPooling({2, 2}), Dense(3)}));
    }
    check("recurrent", InputVariable({4}, DataType::Float, L"x"), Sequential({LSTM(3), Dense(2)}));
    check("transformer", InputVariable({4}, DataType::Float, L"x"), TransformerBlock(2, {.causal = true}));
    return failures == 0 ? 0 : 1;
}
catch (const std::exception& error)
{
    std::cerr << error.what() << '\n';
    return 1;
}
