// Profiled DATA [TRAIT...]: a user's program for the tests of the profile. It takes 8 steps.
#include "UserFunction.h"

#include <csignal>
#include <cstdio>
#include <set>
#include <thread>

using namespace CNTK;

namespace
{
void Train(const std::string& data, const std::set<std::string>& traits)
{
    const auto has = [&](const char* trait) { return traits.contains(trait); };
    const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    const DistributedCommunicatorPtr communicator = InitializeDistributed();

    // The last layer's gradient fills a bucket, which is sent while the backward pass goes on through the other layers.
    const size_t width = has("wide") ? 600 : 3;
    const Variable x = InputVariable({2}, DataType::Float, L"x");
    FunctionPtr model = Alias(x);
    for (const NDShape& shape : {NDShape{width, 2}, NDShape{width, width}, NDShape{width, width}, NDShape{2, width}})
        model = Tanh(Times(Parameter(shape, DataType::Float, GlorotUniformInitializer(), device), model));
    if (has("named"))
        model = AsComposite(
            MakeSharedObject<support::Cubed>(Cast(model, DataType::Double), L"a \"name\"\\\n},{\x1b \u00e9"));
    const FunctionPtr loss = SquaredError(model, has("named") ? Variable(Cast(x, DataType::Double)) : x);
    const TrainerPtr trainer = CreateTrainer(
        model, loss, {DataParallelDistributedLearner(SGDLearner(loss->Parameters(), LearningRateSchedule(0.01)))});
    const MinibatchSourcePtr source = TextFormatMinibatchSource(std::wstring(data.begin(), data.end()), {{L"x", 2}});

    if (has("api") || has("small"))
        Internal::StartProfiler(L"folder", false, has("small") ? 2000 : Internal::DefaultProfilerBufferSize);
    for (size_t step = 0; step < 8; ++step)
    {
        if ((has("api") && step == 2) || has("small"))
            Internal::EnableProfiler();
        if (has("api") && step == 5)
            Internal::DisableProfiler();
        if (WorkerRank() == 1 && has("late"))
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
        if (WorkerRank() == 1 && step == 3 && has("is-killed"))
            (void)std::raise(SIGKILL);
        const auto& minibatch = source->GetNextMinibatch(0, 6, WorkerCount(), WorkerRank(), device);
        trainer->TrainMinibatch({{x, minibatch.at(source->StreamInfo(x))}}, device);
    }
    if (has("api"))
        Internal::StopProfiler();
    std::printf("loss %a\n", trainer->PreviousMinibatchLossAverage());
    if (has("finalizes"))
        DistributedCommunicator::Finalize();
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        RunWorkers([&] { Train(argv[1], {argv + 2, argv + argc}); });
    }
    catch (const std::exception& error)
    {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
