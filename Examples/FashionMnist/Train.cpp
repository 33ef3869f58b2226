// Trains a convolutional network on Fashion-MNIST, on any number of ranks.
//
//     mpiexec -n 2 fashion-mnist FOLDER [--long] [--learner=NAME]
//
// NAME is one of those in Distribute, below. FOLDER holds train.ctf and test.ctf, which convert.py writes. The trained
// model is saved there too.
#include <CNTKLibrary.h>
#include <Lockstep/Layers.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

using namespace cntk;

namespace
{
constexpr size_t MinibatchSize = 64;
constexpr size_t Side = 28;
constexpr size_t Classes = 10;
constexpr const wchar_t* ModelFile = L"fashion-mnist.model";
constexpr const char* Usage = "usage: fashion-mnist FOLDER [--long] "
                              "[--learner=data-parallel|sharded|bf16|1-bit|block-momentum|model-averaging]";

struct Recipe
{
    std::vector<double> rateBySweep;
    double featureDropout;
    double hiddenDropout;
};

Recipe QuickRecipe()
{
    return {{0.002, 0.0004}, 0, 0.25};
}

// The long recipe uses more dropout, because it would otherwise overfit.
Recipe LongRecipe()
{
    return {{0.002, 0.002, 0.002, 0.0015, 0.0015, 0.001, 0.001, 0.0007, 0.0005, 0.0003, 0.0002, 0.0001}, 0.25, 0.3};
}

// Adding the bias after the pooling gives the same result, and touches only a quarter as many elements.
FunctionPtr Stage(const Variable& input, size_t maps)
{
    const auto features =
        Layers::Convolution(maps, {3, 3}, {.pad = true, .bias = false, .init = HeUniformInitializer()})(input);
    const auto pooled = Layers::MaxPooling({2, 2}, {.stride = 2})(features);
    return ReLU(pooled + Parameter({1, 1, maps}, 0.0F));
}

FunctionPtr Network(const Variable& pixels, const Recipe& recipe)
{
    using namespace Layers;
    const auto image = ElementTimes(Constant::Scalar(1.0F / 255, DeviceDescriptor::UseDefaultDevice()), pixels);
    const Layer classifier =
        Sequential({recipe.featureDropout > 0 ? Dropout(recipe.featureDropout) : Layer(),
                    Dense(128, {.activation = ReLU}), Dropout(recipe.hiddenDropout), Dense(Classes)});
    return classifier(Stage(Stage(image, 32), 64));
}

DistributedLearnerPtr Distribute(const LearnerPtr& learner, const std::string& name)
{
    constexpr size_t blockSize = 25 * MinibatchSize;
    if (name == "data-parallel")
        return Learners::DataParallelDistributedLearner(learner);
    if (name == "sharded")
        return Learners::DataParallelDistributedLearner(learner, {.shardUpdate = true});
    if (name == "bf16")
        return Learners::DataParallelDistributedLearner(learner, {.compression = GradientCompression::BFloat16});
    if (name == "1-bit")
        return CreateQuantizedDataParallelDistributedLearner(QuantizedMPICommunicator(true, true, 1), learner, 0);

    // Adam's moving averages are not reset between blocks, because they take more than one block to settle.
    if (name == "block-momentum")
        return CreateBlockMomentumDistributedLearner(MPICommunicator(), learner, 0, blockSize, true, false);
    if (name == "model-averaging")
        return CreateBlockMomentumDistributedLearner(MPICommunicator(), learner, 0, blockSize, 0.0, false, false,
                                                     1 / static_cast<double>(WorkerCount()));
    throw std::invalid_argument(Usage);
}

size_t CountLines(const char* path)
{
    std::ifstream file(path);
    size_t lines = 0;
    for (std::string line; std::getline(file, line);)
        ++lines;
    return lines;
}

void Run(const Recipe& recipe, const std::string& learnerName)
{
    InitializeDistributed();
    const bool isMain = WorkerRank() == 0;
    const auto device = DeviceDescriptor::UseDefaultDevice();

    const auto features = InputVariable({Side, Side, 1}, DataType::Float, L"x");
    const auto labels = InputVariable({Classes}, DataType::Float, L"y");
    const auto model = Network(features, recipe);
    const auto loss = CrossEntropyWithSoftmax(model, labels);
    const auto error = ClassificationError(model, labels);

    const size_t sweeps = recipe.rateBySweep.size();
    const std::vector<StreamConfiguration> streams{{L"x", Side * Side}, {L"y", Classes}};
    const auto source = CNTKTextFormatReader(L"train.ctf", streams, {.randomize = true, .maxSweeps = sweeps});

    const auto baseLearner = AdamLearner(model->Parameters(), TrainingParameterPerSampleSchedule(recipe.rateBySweep),
                                         MomentumSchedule(0.9), true, MomentumSchedule(0.999));
    const auto distributedLearner = Distribute(baseLearner, learnerName);
    const auto printer =
        CreateProgressPrinter({.totalSamples = sweeps * CountLines("train.ctf"), .metricName = L"error"});
    const auto trainer = CreateTrainer(model, loss, error, {distributedLearner}, {printer});

    if (isMain)
        std::printf("training for %zu sweeps on %zu ranks; rank 0 uses the %ls\n", sweeps, WorkerCount(),
                    device.AsString().c_str());
    const auto start = std::chrono::steady_clock::now();
    for (;;)
    {
        const auto& batch = source->GetNextMinibatch(MinibatchSize, device); // This worker's share.
        if (batch.empty())
            break;
        const auto& x = batch.at(source->StreamInfo(L"x"));
        trainer->ComputeGradients({{features, x}, {labels, batch.at(source->StreamInfo(L"y"))}}, device);
        distributedLearner->Update(x.numberOfSamples);
        if (x.sweepEnd)
            trainer->SummarizeTrainingProgress();
    }
    if (!isMain)
        return;
    std::printf("trained on %zu samples in %.1f s\n", trainer->TotalNumberOfSamplesSeen(),
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    std::printf("sent %zu bytes per step\n",
                BytesSentByWorker() / trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch));
    model->Save(ModelFile);
    std::printf("saved %s\n", std::filesystem::absolute(ModelFile).c_str());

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
        if (argc < 2)
            throw std::invalid_argument(Usage);
        Recipe recipe = QuickRecipe();
        std::string learnerName = "data-parallel";
        for (const std::string& option : std::vector<std::string>(argv + 2, argv + argc))
        {
            if (option == "--long")
                recipe = LongRecipe();
            else if (option.starts_with("--learner="))
                learnerName = option.substr(option.find('=') + 1);
            else
                throw std::invalid_argument(Usage);
        }
        std::filesystem::current_path(argv[1]);
        RunWorkers([&] { Run(recipe, learnerName); });
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "fashion-mnist: %s\n", error.what());
        return 1;
    }
}
