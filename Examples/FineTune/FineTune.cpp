// Imports a ResNet-18 that PyTorch exported, checks its logits, and fine-tunes its last stage on any number of ranks.
//
//     mpiexec -n 2 fine-tune FOLDER [SWEEPS]
//
// FOLDER holds what export.py writes, and train.map and test.map, which list images of ten classes.
#include "Network.h"

#include <cmath>
#include <cstdio>
#include <filesystem>

using namespace CNTK;

namespace
{
constexpr size_t MinibatchSize = 32;
constexpr size_t Classes = 10;

void CheckLogits(const FunctionPtr& model)
{
    const Variable image = model->Arguments()[0];
    const Variable logits = model->Output();
    const auto source = TextFormatMinibatchSource(
        L"reference.ctf", {{L"image", image.Shape().TotalSize()}, {L"logits", logits.Shape().TotalSize()}},
        MinibatchSource::FullDataSweep, false);
    const auto& batch = source->GetNextMinibatch(MinibatchSize);
    std::unordered_map<Variable, ValuePtr> outputs{{logits, nullptr}};
    model->Evaluate({{image, batch.at(source->StreamInfo(L"image")).data}}, outputs);

    std::vector<std::vector<float>> ours;
    std::vector<std::vector<float>> theirs;
    outputs[logits]->CopyVariableValueTo(logits, ours);
    batch.at(source->StreamInfo(L"logits")).data->CopyVariableValueTo(logits, theirs);
    float largest = 0;
    for (size_t sample = 0; sample < ours.size(); ++sample)
        for (size_t i = 0; i < ours[sample].size(); ++i)
        {
            const float difference = std::abs(ours[sample][i] - theirs[sample][i]);
            if (!(difference < 1e-3F))
                throw std::runtime_error("the logits differ from PyTorch's");
            largest = std::max(largest, difference);
        }
    if (WorkerRank() == 0)
        std::printf("the logits are within %.1e of PyTorch's\n", largest);
}

// The reader gives blue, green and red from 0 to 255. The network was trained on standardized red, green and blue.
Variable Standardized(const Variable& pixels)
{
    const auto perChannel = [](const std::vector<float>& values) {
        const NDArrayView view({1, 1, 3}, values);
        return Constant(view.DeepClone(DeviceDescriptor::UseDefaultDevice()));
    };
    const Variable rgb = Slice(pixels, {Axis(2)}, {0}, {3}, std::vector{-1});
    const Variable centred = rgb - perChannel({123.675F, 116.28F, 103.53F});
    return ElementDivide(centred, perChannel({58.395F, 57.12F, 57.375F}));
}

MinibatchSourcePtr Images(const wchar_t* list, const NDShape& shape, bool randomize, size_t sweeps)
{
    const ImageTransform scale = ReaderScale(static_cast<int>(shape[0]), static_cast<int>(shape[1]), 3);
    MinibatchSourceConfig config({ImageDeserializer(list, L"label", Classes, L"image", {scale})}, randomize);
    config.maxSweeps = sweeps;
    return CreateCompositeMinibatchSource(config);
}

void Run(size_t sweeps)
{
    const auto communicator = MPICommunicator();
    const auto device = DeviceDescriptor::UseDefaultDevice();
    const FunctionPtr imported = Function::Load(L"resnet18.onnx", device, ModelFormat::ONNX);
    CheckLogits(imported);

    const NDShape shape = imported->Arguments()[0].Shape();
    const auto image = InputVariable(shape, DataType::Float, L"image", {Axis::DefaultBatchAxis()});
    const auto label = InputVariable({Classes}, true, DataType::Float, L"label", {Axis::DefaultBatchAxis()});
    const FunctionPtr model = finetune::Network(imported, Standardized(image), Classes);
    const auto learner = AdamLearner(model->Parameters(), TrainingParameterPerSampleSchedule(0.001),
                                     MomentumSchedule(0.9), true, MomentumSchedule(0.999));
    const auto trainer = CreateTrainer(model, CrossEntropyWithSoftmax(model, label), ClassificationError(model, label),
                                       {CreateDataParallelDistributedLearner(communicator, learner, 0)},
                                       {CreateProgressPrinter({.metricName = L"error"})});

    const auto training = Images(L"train.map", shape, true, sweeps);
    const auto test = Images(L"test.map", shape, false, 1);
    const auto streamsOf = [&](const MinibatchSourcePtr& source) -> std::unordered_map<Variable, StreamInformation> {
        return {{image, source->StreamInfo(L"image")}, {label, source->StreamInfo(L"label")}};
    };
    const MinibatchSizeSchedule size(MinibatchSize);
    CreateTrainingSession(trainer, training, size, streamsOf(training), SIZE_MAX, 1, DataUnit::Sweep, {L""}, {nullptr},
                          TestConfig(test, size, streamsOf(test)))
        ->Train(device);
    if (communicator->CurrentWorker().IsMain())
        model->Save(L"fine-tuned.model");
    DistributedCommunicator::Finalize();
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        const long sweeps = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 2;
        if (argc < 2 || argc > 3 || sweeps <= 0)
            throw std::invalid_argument("usage: fine-tune FOLDER [SWEEPS]");
        std::filesystem::current_path(argv[1]);
        RunWorkers([&] { Run(static_cast<size_t>(sweeps)); });
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "fine-tune: %s\n", error.what());
        return 1;
    }
}
