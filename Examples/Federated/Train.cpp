// Trains a small network on Fashion-MNIST at several sites, each of which has its own train.ctf in the current folder.
//
//     federated STEPS [SWEEPS]
//
// With federated averaging, each site makes STEPS steps on its own data, and then all take the mean of their weights.
// STEPS of 0 asks for plain data parallelism, which adds up the gradients in every step. Rank 0 tests on test.ctf.
// compare.py runs both ways on three sites.
#include <CNTKLibrary.h>
#include <Lockstep/Layers.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <utility>

using namespace cntk;

namespace
{
constexpr size_t MinibatchSize = 300; // Of all sites together.
constexpr size_t Pixels = 784;
constexpr size_t Classes = 10;

// Gives every site the mean of all sites' weights, in which each counts as much as the samples that it has just seen.
// Everything goes into one tensor, because each exchange takes a trip through the coordinator.
void Average(const std::vector<Parameter>& parameters, size_t samples)
{
    std::vector<float> sums;
    for (const Parameter& parameter : parameters)
    {
        const auto* weights = parameter.Value()->DataBuffer<float>();
        for (size_t i = 0; i < parameter.Shape().TotalSize(); ++i)
            sums.push_back(weights[i] * static_cast<float>(samples));
    }
    sums.push_back(static_cast<float>(samples));
    const auto sites = InitializeDistributed();
    sites->AggregateInPlace({MakeSharedObject<NDArrayView>(NDShape{sums.size()}, sums)}, sites->Workers());

    auto sum = sums.begin();
    for (Parameter parameter : parameters)
    {
        auto* weights = parameter.Value()->WritableDataBuffer<float>();
        for (size_t i = 0; i < parameter.Shape().TotalSize(); ++i)
            weights[i] = *sum++ / sums.back();
        parameter.RecordValueUpdate();
    }
}

void Run(size_t localSteps, size_t sweeps)
{
    const auto cpu = DeviceDescriptor::CPUDevice();
    DeviceDescriptor::TrySetDefaultDevice(cpu);
    const auto features = InputVariable({Pixels}, DataType::Float, L"x");
    const auto labels = InputVariable({Classes}, DataType::Float, L"y");
    // Every process draws the same initial weights, because the default seeds are fixed.
    const auto network = Layers::Sequential({Layers::Dense(64, {.activation = ReLU}), Layers::Dense(Classes)});
    const auto model = network(ElementTimes(Constant::Scalar(1.0F / 255, cpu), features));

    LearnerPtr learner = SGDLearner(model->Parameters(), LearningRateSchedule(0.1));
    if (localSteps == 0)
        learner = Learners::DataParallelDistributedLearner(learner);
    const auto trainer =
        CreateTrainer(model, CrossEntropyWithSoftmax(model, labels), ClassificationError(model, labels), {learner});
    const std::vector<StreamConfiguration> streams{{L"x", Pixels}, {L"y", Classes}};
    const auto inputsOf = [&](const MinibatchSourcePtr& source, const auto& batch) {
        return std::unordered_map<Variable, MinibatchData>{{features, batch.at(source->StreamInfo(L"x"))},
                                                           {labels, batch.at(source->StreamInfo(L"y"))}};
    };

    const auto source = CNTKTextFormatReader(L"train.ctf", streams, {.randomize = true, .maxSweeps = sweeps});
    InitializeDistributed()->Barrier();
    const auto start = std::chrono::steady_clock::now();
    for (size_t step = 1, samples = 0;; ++step)
    {
        // A site's share comes from its own file, in proportion to that file's size. All files end in the same step.
        const auto& batch = source->GetNextMinibatch(0, MinibatchSize, WorkerCount(), WorkerRank(), cpu);
        if (batch.empty())
            break;
        trainer->TrainMinibatch(inputsOf(source, batch), cpu);
        samples += batch.begin()->second.numberOfSamples;
        if (localSteps != 0 && (step % localSteps == 0 || source->Position() == sweeps * source->SweepSize()))
            Average(model->Parameters(), std::exchange(samples, 0));
    }
    if (WorkerRank() != 0)
        return;
    std::printf("trained in %.1f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    model->Save(L"federated.model");

    const auto test =
        CNTKTextFormatReader(L"test.ctf", streams, {.randomize = false, .maxSweeps = 1, .distributed = false});
    const double error = trainer->TestMinibatch(inputsOf(test, test->GetNextMinibatch(test->SweepSize(), cpu)), cpu);
    std::printf("test accuracy: %.2f%%\n", 100 * (1 - error));
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        if (argc < 2 || argc > 3)
            throw std::invalid_argument("usage: federated STEPS [SWEEPS]");
        Run(std::stoul(argv[1]), argc > 2 ? std::stoul(argv[2]) : 3);
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "federated: %s\n", error.what());
        return 1;
    }
}
