// Trains a small convolutional network from JPEG files with augmentation, on any number of ranks.
//
//     mpiexec -n 2 image-classifier FOLDER [SWEEPS]
//
// FOLDER holds train.map and test.map, which write-jpegs makes. The trained model is saved there too.
#include <CNTKLibrary.h>

#include <cstdio>
#include <filesystem>

using namespace cntk;

namespace
{
constexpr size_t MinibatchSize = 64;
constexpr size_t Side = 24;
constexpr size_t Classes = 10;

// A random crop also mirrors about half of the images.
MinibatchSourcePtr TrainingImages(size_t sweeps)
{
    const std::vector<ImageTransform> transforms{
        ReaderCrop(L"randomside", {0, 0}, {0.85F, 1.0F}, {0.0F, 0.0F}, {1.0F, 1.0F}, L"uniratio"),
        ReaderScale(Side, Side, 1), ReaderColor(0.2F, 0.2F)};
    MinibatchSourceConfig config({ImageDeserializer(L"train.map", L"label", Classes, L"image", transforms)});
    config.maxSweeps = sweeps;
    return CreateCompositeMinibatchSource(config);
}

MinibatchSourcePtr TestImages()
{
    const std::vector<ImageTransform> transforms{ReaderCrop(L"center", {26, 26}), ReaderScale(Side, Side, 1)};
    MinibatchSourceConfig config({ImageDeserializer(L"test.map", L"label", Classes, L"image", transforms)}, false);
    config.maxSweeps = 1;
    return CreateCompositeMinibatchSource(config);
}

FunctionPtr Network(const Variable& pixels, const DeviceDescriptor& device)
{
    FunctionPtr features = ElementTimes(Constant::Scalar(1.0F / 255, device), pixels);
    for (const size_t maps : {16, 32})
    {
        const size_t channels = features->Output().Shape()[2];
        const Parameter kernel({3, 3, channels, maps}, DataType::Float, HeUniformInitializer(1, -1, 2), device);
        features = Convolution(kernel, features, {1, 1, channels}, {true}, {true, true, false});
        features = ReLU(Pooling(features, PoolingType::Max, {2, 2}, {2, 2}) + Parameter({1, 1, maps}, 0.0F, device));
    }
    const Parameter weights(NDShape{Classes}.AppendShape(features->Output().Shape()), DataType::Float,
                            GlorotUniformInitializer(), device);
    return Times(weights, features) + Parameter({Classes}, 0.0F, device);
}

void Run(size_t sweeps)
{
    InitializeDistributed();
    const auto device = DeviceDescriptor::UseDefaultDevice();
    const auto image = InputVariable({Side, Side, 1}, DataType::Float, L"image");
    const auto label = InputVariable({Classes}, true, DataType::Float, L"label");
    const auto model = Network(image, device);
    const auto learner = AdamLearner(model->Parameters(), TrainingParameterPerSampleSchedule(0.003),
                                     MomentumSchedule(0.9), true, MomentumSchedule(0.999));
    const auto trainer = CreateTrainer(model, CrossEntropyWithSoftmax(model, label), ClassificationError(model, label),
                                       {Learners::DataParallelDistributedLearner(learner)},
                                       {CreateProgressPrinter({.metricName = L"error"})});

    // Each rank decodes only its share of the images. An image is augmented in the same way whichever rank gets it.
    for (const auto source = TrainingImages(sweeps);;)
    {
        const auto& batch = source->GetNextMinibatch(0, MinibatchSize, WorkerCount(), WorkerRank(), device);
        if (batch.empty())
            break;
        const MinibatchData& images = batch.at(source->StreamInfo(image));
        trainer->TrainMinibatch({{image, images}, {label, batch.at(source->StreamInfo(label))}}, device);
        if (images.sweepEnd)
            trainer->SummarizeTrainingProgress();
    }
    if (WorkerRank() != 0)
        return;
    model->Save(L"images.model");

    double errors = 0;
    double samples = 0;
    for (const auto source = TestImages();;)
    {
        const auto& batch = source->GetNextMinibatch(250, device);
        if (batch.empty())
            break;
        const MinibatchData& images = batch.at(source->StreamInfo(image));
        const auto count = static_cast<double>(images.numberOfSamples);
        errors +=
            count * trainer->TestMinibatch({{image, images}, {label, batch.at(source->StreamInfo(label))}}, device);
        samples += count;
    }
    std::printf("test accuracy: %.2f%%\n", 100 * (1 - errors / samples));
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        const long sweeps = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 5;
        if (argc < 2 || argc > 3 || sweeps <= 0)
            throw std::invalid_argument("usage: image-classifier FOLDER [SWEEPS]");
        std::filesystem::current_path(argv[1]);
        RunWorkers([&] { Run(static_cast<size_t>(sweeps)); });
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "image-classifier: %s\n", error.what());
        return 1;
    }
}
