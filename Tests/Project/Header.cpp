// Checks that the idioms CNTK programs rely on compile with each C++ standard. This file includes only Lockstep's
// public headers, on purpose, because such programs also rely on the standard headers that those bring in.
#include <CNTKLibrary.h>
#include <Lockstep/EpochSession.h>
#include <Lockstep/InitialValues.h>
#include <Lockstep/Layers.h>
#include <Lockstep/UserFormat.h>
#include <Lockstep/Vetting.h>

using namespace CNTK;

namespace
{
__declspec_noreturn void Fail(const char* reason)
{
    RuntimeError("%s", reason);
}
} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test
int main()
{
    const char* unread = "";
    UNUSED(unread);
    if (_countof("abc") != strlen("abc") + 1)
        Fail("_countof is wrong");

    const auto device = DeviceDescriptor::CPUDevice();
    // NOLINTNEXTLINE(modernize-avoid-bind): this fails to build if the operator gains an overload
    const std::function<FunctionPtr(const FunctionPtr&)> activation = std::bind(Sigmoid, std::placeholders::_1, L"");

    const Variable x = InputVariable({2}, DataType::Float, L"x");
    const auto weights = Parameter(NDArrayView::RandomUniform<float>({10, 2}, -0.05, 0.05, 1, device));
    const FunctionPtr model = activation(Times(weights, x) + Parameter({10}, 0.0F, device));
    const FunctionPtr loss = SquaredError(model, Constant::Scalar(1.0F));
    const LearningRateSchedule rate = 0.02;
    const TrainerPtr trainer = CreateTrainer(model, loss, loss, {SGDLearner(model->Parameters(), rate)});

    const ValuePtr batch = Value::CreateBatch(x.Shape(), std::vector<float>(6, 1), device);
    trainer->TrainMinibatch({{x, batch}}, false, device);
    std::unordered_map<Variable, ValuePtr> outputs = {{model, nullptr}};
    model->Evaluate({{x, batch}}, outputs, device);

    Layers::DenseOptions hidden;
    hidden.activation = ReLU;
    const auto twice = [](const Variable& v) { return v + v; };
    if (Layers::Sequential({Layers::Dense(3, hidden), twice, Softmax})(x)->Output().Shape() != NDShape({3}))
        return 1;

    const size_t& sweep = std::max(LearningRateSchedule::FullDataSweep, Learner::IgnoredMinibatchSize);
    return outputs[model]->Shape() == NDShape({10, 1, 3}) && sweep == 0 && cntk::WorkerCount() == 1 ? 0 : 1;
}
