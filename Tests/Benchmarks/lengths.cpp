// Times a training step of an LSTM on 8 sequences of a given length, and reports the memory that it takes.
//
//   lengths STEPS
#include <CNTKLibrary.h>

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>

using namespace CNTK;

namespace
{
constexpr size_t Width = 128;
constexpr size_t Sequences = 8;

FunctionPtr Lstm(const Variable& x)
{
    const auto weights = [] { return Parameter({4 * Width, Width}, DataType::Float, GlorotUniformInitializer()); };
    const Variable hBefore = PlaceholderVariable({Width});
    const Variable cBefore = PlaceholderVariable({Width});
    const Variable gates = Times(weights(), x) + Times(weights(), hBefore);
    const auto gate = [&](int i) { return Slice(gates, {Axis(0)}, {i * int{Width}}, {(i + 1) * int{Width}}); };
    const FunctionPtr c = ElementTimes(Sigmoid(gate(0)), cBefore) + ElementTimes(Sigmoid(gate(1)), Tanh(gate(2)));
    const FunctionPtr h = ElementTimes(Sigmoid(gate(3)), Tanh(c));
    return h->ReplacePlaceholders({{hBefore, PastValue(h)}, {cBefore, PastValue(c)}});
}

double PeakMebibytes()
{
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<double>(usage.ru_maxrss) / 1024;
}

void Measure(size_t steps)
{
    SetMaxNumCPUThreads(1);
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    DeviceDescriptor::TrySetDefaultDevice(cpu);
    const Variable x = InputVariable({Width}, DataType::Float);
    const FunctionPtr loss = ReduceSum(Lstm(x), Axis(0));
    const TrainerPtr trainer = CreateTrainer(loss, loss, {SGDLearner(loss->Parameters(), LearningRateSchedule(1e-9))});
    const double memoryBefore = PeakMebibytes();
    const auto data = std::make_shared<NDArrayView>(0.5F, NDShape{Width, steps, Sequences}, cpu);
    const std::unordered_map<Variable, ValuePtr> minibatch{{x, std::make_shared<Value>(data)}};
    double best = HUGE_VAL;
    for (int run = 0; run < 4; ++run)
    {
        const std::clock_t start = std::clock();
        trainer->TrainMinibatch(minibatch, false, cpu);
        best = std::min(best, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
    std::printf("%zu steps: %.0f ms of processor time, %.0f MiB\n", steps, 1e3 * best, PeakMebibytes() - memoryBefore);
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        Measure(std::stoul(argc == 2 ? argv[1] : ""));
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "usage: lengths STEPS (%s)\n", error.what());
        return 2;
    }
}
