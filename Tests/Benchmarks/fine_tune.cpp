// fine-tune-benchmark MODEL BATCH: prints the milliseconds of CPU time that the imported ResNet-18 takes to load, to
// evaluate a minibatch, and for a step of Examples/FineTune and of training all layers. fine_tune.py runs it.
#include "../../Examples/FineTune/Network.h"

#include <cstdio>
#include <ctime>
#include <filesystem>

using namespace CNTK;

namespace
{
// Prints the best of a few calls, so that the first one may compile.
void Time(const std::function<void()>& call)
{
    std::clock_t best = LONG_MAX;
    for (int round = 0; round < 4; ++round)
    {
        const std::clock_t start = std::clock();
        call();
        best = std::min(best, std::clock() - start);
    }
    std::printf("%.0f\n", static_cast<double>(best) * 1e3 / CLOCKS_PER_SEC);
}

void Run(const std::filesystem::path& path, size_t batch)
{
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    FunctionPtr imported;
    Time([&] { imported = Function::Load(path.wstring(), cpu, ModelFormat::ONNX); });
    const Variable image = imported->Arguments()[0];
    const auto images =
        MakeSharedObject<Value>(NDArrayView::RandomNormal<float>(image.Shape().AppendShape({batch}), 0, 1, 1, cpu));
    Time([&] {
        std::unordered_map<Variable, ValuePtr> outputs{{imported->Output(), nullptr}};
        imported->Evaluate({{image, images}}, outputs, cpu);
    });
    for (const FunctionPtr& model : {finetune::Network(imported, image, 10), imported})
    {
        const size_t classes = model->Output().Shape()[0];
        const auto label = InputVariable({classes}, true, DataType::Float, L"label", {Axis::DefaultBatchAxis()});
        const std::unordered_map<Variable, ValuePtr> arguments{
            {image, images}, {label, Value::CreateBatch<float>(classes, std::vector<size_t>(batch), cpu)}};
        const auto learner = AdamLearner(model->Parameters(), TrainingParameterPerSampleSchedule(1e-5),
                                         MomentumSchedule(0.9), true, MomentumSchedule(0.999));
        const auto trainer = CreateTrainer(model, CrossEntropyWithSoftmax(model, label), {learner});
        Time([&] { trainer->TrainMinibatch(arguments, false, cpu); });
    }
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        if (argc != 3)
            throw std::invalid_argument("usage: fine-tune-benchmark MODEL BATCH");
        DeviceDescriptor::TrySetDefaultDevice(DeviceDescriptor::CPUDevice());
        Run(argv[1], std::stoul(argv[2]));
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
