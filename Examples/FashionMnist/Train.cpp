// Trains a convolutional network on Fashion-MNIST, on any number of ranks.
//
//     mpiexec -n 2 fashion-mnist FOLDER
//
// FOLDER holds train.ctf and test.ctf, which convert.py writes.
#include "Progress.h"

#include <CNTKLibrary.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

using namespace cntk;

namespace
{
constexpr size_t Sweeps = 2;
constexpr size_t MinibatchSize = 64;
constexpr size_t Side = 28;
constexpr size_t Classes = 10;

FunctionPtr ConvolutionLayer(const Variable& input, size_t maps, const DeviceDescriptor& device)
{
    const size_t channels = input.Shape()[2];
    const Parameter kernel({3, 3, channels, maps}, DataType::Float, HeUniformInitializer(1, -1, 2), device);
    const Parameter bias({1, 1, maps}, 0.0F, device);
    const auto features = Convolution(kernel, input, {1, 1, channels}, {true}, {true, true, false});
    return ReLU(Pooling(features, PoolingType::Max, {2, 2}, {2, 2}) + bias);
}

FunctionPtr DenseLayer(const Variable& input, size_t outputs, const DeviceDescriptor& device)
{
    const Parameter weights(NDShape{outputs}.AppendShape(input.Shape()), DataType::Float, GlorotUniformInitializer(),
                            device);
    return Times(weights, input) + Parameter({outputs}, 0.0F, device);
}

FunctionPtr Network(const Variable& pixels, const DeviceDescriptor& device)
{
    const auto image = ElementTimes(Constant::Scalar(1.0F / 255, device), pixels);
    const auto features = ConvolutionLayer(ConvolutionLayer(image, 32, device), 64, device);
    return DenseLayer(Dropout(ReLU(DenseLayer(features, 128, device)), 0.25), Classes, device);
}

size_t CountLines(const char* path)
{
    std::ifstream file(path);
    size_t lines = 0;
    for (std::string line; std::getline(file, line);)
        ++lines;
    return lines;
}

void Run()
{
    InitializeDistributed();
    const bool isMain = WorkerRank() == 0;
    const auto device = DeviceDescriptor::UseDefaultDevice();

    const auto features = InputVariable({Side, Side, 1}, DataType::Float, L"x");
    const auto labels = InputVariable({Classes}, DataType::Float, L"y");
    const auto model = Network(features, device);
    const auto loss = CrossEntropyWithSoftmax(model, labels);
    const auto error = ClassificationError(model, labels);

    const auto rateBySweep = TrainingParameterPerSampleSchedule(std::vector{0.002, 0.0004});
    const auto baseLearner =
        AdamLearner(model->Parameters(), rateBySweep, MomentumSchedule(0.9), true, MomentumSchedule(0.999));
    const auto distributedLearner = Learners::DataParallelDistributedLearner(baseLearner);
    const auto trainer = CreateTrainer(model, loss, error, {distributedLearner});

    const std::vector<StreamConfiguration> streams{{L"x", Side * Side}, {L"y", Classes}};
    const auto source = CNTKTextFormatReader(L"train.ctf", streams, {.randomize = true, .maxSweeps = Sweeps});
    if (isMain)
        std::printf("training for %zu sweeps on %zu ranks; rank 0 uses the %ls\n", Sweeps, WorkerCount(),
                    device.AsString().c_str());
    Progress progress(isMain ? Sweeps * CountLines("train.ctf") : 0);
    for (;;)
    {
        const auto& batch = source->GetNextMinibatch(MinibatchSize, device); // This worker's share.
        if (batch.empty())
            break;
        const auto& x = batch.at(source->StreamInfo(L"x"));
        trainer->ComputeGradients({{features, x}, {labels, batch.at(source->StreamInfo(L"y"))}}, device);
        distributedLearner->Update(x.numberOfSamples);
        if (isMain)
            progress.Add(trainer->PreviousMinibatchSampleCount(), trainer->PreviousMinibatchLossAverage());
    }
    if (!isMain)
        return;
    std::printf("trained on %zu samples in %.1f s\n", trainer->TotalNumberOfSamplesSeen(), progress.Elapsed());

    const auto test =
        CNTKTextFormatReader(L"test.ctf", streams, {.randomize = false, .maxSweeps = 1, .distributed = false});
    double errors = 0;
    double samples = 0;
    for (;;)
    {
        const auto& batch = test->GetNextMinibatch(250, device);
        if (batch.empty())
            break;
        const auto& x = batch.at(test->StreamInfo(L"x"));
        const auto count = static_cast<double>(x.numberOfSamples);
        errors += count * trainer->TestMinibatch({{features, x}, {labels, batch.at(test->StreamInfo(L"y"))}}, device);
        samples += count;
    }
    std::printf("test accuracy: %.2f%%\n", 100 * (1 - errors / samples));
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        if (argc != 2)
            throw std::invalid_argument("usage: fashion-mnist FOLDER");
        std::filesystem::current_path(argv[1]);
        Run();
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "fashion-mnist: %s\n", error.what());
        return 1;
    }
}
