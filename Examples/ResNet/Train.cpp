// Trains a residual network on Fashion-MNIST, on any number of ranks. If it is stopped, the same command resumes it.
//
//     mpiexec -n 2 resnet FOLDER [SWEEPS [SAMPLES_BETWEEN_CHECKPOINTS]]
//
// FOLDER holds train.ctf and test.ctf, and gets the checkpoint and the model.
#include "Network.h"

#include <charconv>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string_view>

using namespace CNTK;

namespace
{
constexpr size_t MinibatchSize = 128;
constexpr size_t BlocksPerStage = 1;
constexpr size_t Side = 28;
constexpr size_t Classes = 10;

MinibatchSourcePtr OpenSource(const wchar_t* file, bool randomize, size_t sweeps)
{
    MinibatchSourceConfig config({CTFDeserializer(file, {{L"x", Side * Side}, {L"y", Classes}})}, randomize);
    config.maxSweeps = sweeps;
    return CreateCompositeMinibatchSource(config);
}

size_t CountLines(const char* path)
{
    std::ifstream file(path);
    return static_cast<size_t>(std::count(std::istreambuf_iterator<char>(file), {}, '\n'));
}

// In the last quarter of the sweeps, the learning rate is ten times smaller.
LearningRateSchedule RateBySweep(size_t sweeps)
{
    std::vector<double> rates(sweeps - sweeps / 4, 0.5);
    rates.push_back(0.05);
    return {rates, LearningRateSchedule::FullDataSweep, MinibatchSize};
}

void Run(size_t sweeps, size_t samplesBetweenCheckpoints)
{
    const auto communicator = MPICommunicator();
    const auto images = InputVariable({Side, Side, 1}, DataType::Float, L"x");
    const auto labels = InputVariable({Classes}, DataType::Float, L"y");
    const auto model = resnet::Network(images, BlocksPerStage, Classes);

    const auto learner =
        MomentumSGDLearner(model->Parameters(), RateBySweep(sweeps), MomentumSchedule(0.9, MinibatchSize));
    const auto printer = CreateProgressPrinter({.metricName = L"error"});
    const auto trainer =
        CreateTrainer(model, CrossEntropyWithSoftmax(model, labels), ClassificationError(model, labels),
                      {CreateDataParallelDistributedLearner(communicator, learner, 0)}, {printer});

    const auto training = OpenSource(L"train.ctf", true, sweeps);
    const auto test = OpenSource(L"test.ctf", false, 1);
    const auto streamsOf = [&](const MinibatchSourcePtr& source) -> std::unordered_map<Variable, StreamInformation> {
        return {{images, source->StreamInfo(L"x")}, {labels, source->StreamInfo(L"y")}};
    };

    // The session starts from the checkpoint if there is one.
    const size_t samples = sweeps * CountLines("train.ctf");
    const auto session =
        CreateTrainingSession(trainer, training, MinibatchSizeSchedule(MinibatchSize), streamsOf(training), samples, 1,
                              DataUnit::Sweep, CheckpointConfig(L"resnet.checkpoint", samplesBetweenCheckpoints),
                              {nullptr}, TestConfig(test, MinibatchSizeSchedule(MinibatchSize), streamsOf(test)));
    session->Train(DeviceDescriptor::UseDefaultDevice());

    if (communicator->CurrentWorker().IsMain())
        model->Save(L"resnet.model");
    DistributedCommunicator::Finalize();
}

size_t Count(std::string_view text)
{
    constexpr size_t most = 100'000'000;
    size_t count = 0;
    if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count == 0 || count > most)
        throw std::invalid_argument("'" + std::string(text) + "' is not a number from 1 to " + std::to_string(most));
    return count;
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        if (argc < 2 || argc > 4)
            throw std::invalid_argument("usage: resnet FOLDER [SWEEPS [SAMPLES_BETWEEN_CHECKPOINTS]]");
        std::filesystem::current_path(argv[1]);
        RunWorkers([&] { Run(argc > 2 ? Count(argv[2]) : 8, argc > 3 ? Count(argv[3]) : 20000); });
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "resnet: %s\n", error.what());
        return 1;
    }
}
