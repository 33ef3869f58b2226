// overlap [WIDTH [BATCH [STEPS]]]: what a step of the `dnn` workload costs alone, and with each form of gradient,
// overlapped and not. BATCH is the minibatch of each worker. Rank 0 prints JSON; overlap.py runs it on two hosts.
#include <CNTKLibrary.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>

using namespace CNTK;

namespace
{
constexpr size_t Inputs = 440;
constexpr size_t Layers = 4;
constexpr size_t Classes = 4000;

using Wrap = std::function<LearnerPtr(const LearnerPtr&)>;

double Milliseconds(const std::function<void()>& work)
{
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::vector<float> Wave(size_t count, double height)
{
    std::vector<float> numbers(count);
    for (size_t i = 0; i < count; ++i)
        numbers[i] = static_cast<float>(height * (static_cast<double>((i + WorkerRank()) * 7919 % 2003) / 1001 - 1));
    return numbers;
}

class Job
{
public:
    Job(size_t width, size_t batch, const Wrap& wrap) : m_batch(batch)
    {
        const Variable features = InputVariable({Inputs}, DataType::Float, {Axis::DefaultBatchAxis()});
        const Variable labels = InputVariable({Classes}, true, DataType::Float, {Axis::DefaultBatchAxis()});
        Variable hidden = features;
        for (size_t layer = 0; layer < Layers; ++layer)
            hidden = Sigmoid(Dense(hidden, width));
        const FunctionPtr scores = Dense(hidden, Classes);
        m_learner = wrap(AdamLearner(scores->Parameters(), 1e-4, 0.9));
        m_trainer = CreateTrainer(scores, CrossEntropyWithSoftmax(scores, labels), {m_learner});
        m_arguments = {
            {features, Value::CreateBatch(features.Shape(), Wave(Inputs * batch, 1), m_device)},
            {labels, Value::CreateBatch<float>(Classes, std::vector<size_t>(batch, WorkerRank()), m_device)}};
        m_trainer->TrainMinibatch(m_arguments, false, m_device);
    }

    // Measures the median times. The variants take turns, so that a change in the machine's speed affects all of them
    // alike.
    void Measure(const char* name, size_t steps) const
    {
        if (steps == 0)
            return;
        std::array<std::vector<double>, 3> times;
        const size_t before = BytesSentByWorker();
        for (size_t step = 0; step < steps; ++step)
        {
            InitializeDistributed()->Barrier();
            times[0].push_back(Milliseconds([&] { m_trainer->ComputeGradients(m_arguments, m_device); }));
            times[1].push_back(times[0].back() + Milliseconds([&] { m_learner->Update(m_batch); }));
            InitializeDistributed()->Barrier();
            times[2].push_back(Milliseconds([&] { m_trainer->TrainMinibatch(m_arguments, false, m_device); }));
        }
        for (std::vector<double>& each : times)
            std::sort(each.begin(), each.end());
        if (WorkerRank() == 0)
            std::printf("{\"gradients\": \"%s\", \"batch\": %zu, \"pass_ms\": %.1f, \"apart_ms\": %.1f, "
                        "\"overlapped_ms\": %.1f, \"bytes\": %zu}\n",
                        name, m_batch, times[0][steps / 2], times[1][steps / 2], times[2][steps / 2],
                        (BytesSentByWorker() - before) / (2 * steps));
    }

private:
    FunctionPtr Dense(const Variable& x, size_t outputs) const
    {
        const size_t inputs = x.Shape().TotalSize();
        std::vector<float> weights = Wave(outputs * inputs, 1 / std::sqrt(static_cast<double>(inputs)));
        return Times(Parameter(NDArrayView({outputs, inputs}, weights).DeepClone(m_device)), x) +
               Parameter({outputs}, 0.0F, m_device);
    }

    DeviceDescriptor m_device = DeviceDescriptor::CPUDevice();
    size_t m_batch;
    LearnerPtr m_learner;
    TrainerPtr m_trainer;
    std::unordered_map<Variable, ValuePtr> m_arguments;
};
} // namespace

int main(int argc, char** argv)
{
    const size_t width = argc > 1 ? std::stoul(argv[1]) : 2048;
    const size_t batch = argc > 2 ? std::stoul(argv[2]) : 256;
    const size_t steps = std::max<size_t>(1, argc > 3 ? std::stoul(argv[3]) : 3);
    const auto measure = [&](const char* name, const Wrap& wrap) { Job(width, batch, wrap).Measure(name, steps); };
    measure("none", [](const LearnerPtr& local) { return local; });
    measure("float", [](const LearnerPtr& local) { return DataParallelDistributedLearner(local); });
    measure("bf16", [](const LearnerPtr& local) {
        DataParallelOptions options;
        options.compression = GradientCompression::BFloat16;
        return DataParallelDistributedLearner(local, options);
    });
    measure("1-bit", [](const LearnerPtr& local) {
        return CreateQuantizedDataParallelDistributedLearner(QuantizedMPICommunicator(true, true, 1), local, 0);
    });
}
