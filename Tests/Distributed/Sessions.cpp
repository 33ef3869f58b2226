// Runs that save, resume and report. sessions.py starts them and checks the outcome.
#include "Faults.h"

#include <CNTKLibrary.h>

#include <sys/resource.h>

#include <fstream>
#include <iomanip>
#include <iostream>
#include <numeric>

using namespace cntk;

namespace
{
using Words = std::vector<std::string>;

std::wstring Wide(const std::string& text)
{
    return {text.begin(), text.end()};
}

void PrintLine(const std::string& line)
{
    std::cout << line + "\n" << std::flush;
}

// A model in which each step subtracts 1 from every weight, so the weights show how many steps were taken.
struct Counter
{
    static constexpr size_t Size = 30000; // Large enough that saving takes several writes.

    DeviceDescriptor device = DeviceDescriptor::CPUDevice();
    Variable x = InputVariable({Size}, DataType::Float);
    Parameter weights{{1, Size}, 0.0F};
    FunctionPtr loss = Times(weights, x);
    TrainerPtr trainer =
        CreateTrainer(loss, loss, {DataParallelDistributedLearner(MomentumSGDLearner({weights}, 1.0, 0.0))});

    static std::string StepsOf(const Parameter& weights)
    {
        return std::to_string(-std::lround(weights.Value()->DataBuffer<float>()[Size - 1]));
    }
};

// save FILE STEPS FAULT HEALTHY
void Save(const Words& words)
{
    const Counter counter;
    const size_t steps = std::stoul(words.at(1));
    for (size_t step = 0; step < steps; ++step)
        counter.trainer->TrainMinibatch(
            {{counter.x, Value::CreateBatch({Counter::Size}, std::vector<float>(Counter::Size, 1), counter.device)}},
            false);
    Dictionary external;
    external.Add(L"steps", steps);
    std::string outcome = "saved";
    if (WorkerRank() == 0)
        StartFault(words.at(2), std::stoul(words.at(3)));
    try
    {
        counter.trainer->SaveCheckpoint(Wide(words[0]), external);
    }
    catch (const std::runtime_error& error)
    {
        outcome = error.what();
    }
    PrintLine((EndFault() ? "struck: " : "") + outcome);
}

// restore FILE FAULT HEALTHY
// Prints the step count in the model file by itself, and then those in the restored model, learner and external state.
void Restore(const Words& words)
{
    const Counter counter;
    const std::string alone =
        std::ifstream(words.at(0)) ? Counter::StepsOf(Function::Load(Wide(words[0]))->Parameters().at(0)) : "none";
    StartFault(words.at(1), std::stoul(words.at(2)));
    const Dictionary external = counter.trainer->RestoreFromCheckpoint(Wide(words[0]));
    EndFault();
    PrintLine(alone + " " + Counter::StepsOf(counter.weights) + " " +
              std::to_string(counter.trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch)) + " " +
              std::to_string(external[L"steps"].Value<size_t>()));
}

// A user-defined learner that forwards to another, and does not count samples itself.
class Forwarding final : public Learner
{
public:
    explicit Forwarding(LearnerPtr inner) : Learner(inner->Parameters(), 1.0), m_inner(std::move(inner)) {}

    bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradients, size_t samples, bool sweepEnd) override
    {
        return m_inner->Update(gradients, samples, sweepEnd);
    }

    void ResetSmoothedGradients() override {}
    Dictionary CreateCheckpoint() override { return m_inner->CreateCheckpoint(); }
    void RestoreFromCheckpoint(const Dictionary& checkpoint) override { m_inner->RestoreFromCheckpoint(checkpoint); }

private:
    LearnerPtr m_inner;
};

// train DATA CHECKPOINT SAMPLES SEED [keep-all]
// Trains a model that uses every feature with state to save. Prints the weights, and a statistic that differs by rank.
void Train(const Words& words)
{
    constexpr DataType type = DataType::Double;
    Internal::ResetRandomSeed(std::stoul(words.at(3)) + 100 * WorkerRank());
    const Variable x = InputVariable({3}, type, L"x");
    const Variable y = InputVariable({2}, type, L"y");
    const Parameter lower({4, 3}, type, GlorotUniformInitializer());
    const Parameter upper({2, 4}, type, GlorotUniformInitializer());
    const Constant statistic(NDShape(), type, 0.0);
    const FunctionPtr guess = Times(upper, Dropout(Tanh(Times(lower, x)), 0.3));
    const FunctionPtr loss = SquaredError(guess, y);
    const FunctionPtr metric = loss + Assign(statistic, statistic + ReduceSum(x, Axis::AllAxes()));

    const LearnerPtr universal = UniversalLearner({lower}, [&](const Parameter& parameter, const Variable& gradient) {
        const Constant velocity(parameter.Shape(), type, 0.0);
        const FunctionPtr next = Assign(velocity, ElementTimes(Constant::Scalar(0.5), velocity) + gradient);
        return Assign(parameter, parameter - ElementTimes(Constant::Scalar(0.01), next));
    });
    AdditionalLearningOptions noisy;
    noisy.gaussianNoiseInjectionStdDev = 0.01;
    const LearnerPtr adam = AdamLearner({upper}, std::vector{0.05, 0.02, 0.01}, 0.9, true, 0.99, 1e-8, false, noisy);
    const DataParallelOptions perRank{.perRankStatistics = true};
    const TrainerPtr trainer =
        CreateTrainer(guess, loss, metric,
                      {DataParallelDistributedLearner(std::make_shared<Forwarding>(universal), perRank),
                       DataParallelDistributedLearner(adam, perRank)});

    const MinibatchSourcePtr source = CNTKTextFormatReader(Wide(words.at(0)), {{L"x", 3}, {L"y", 2}});
    CreateTrainingSession(trainer, source, MinibatchSizeSchedule(std::vector<size_t>{2, 5}, 10),
                          {{x, source->StreamInfo(L"x")}, {y, source->StreamInfo(L"y")}}, std::stoul(words.at(2)), 0,
                          DataUnit::Sample, {Wide(words.at(1)), 10, DataUnit::Sample, true, words.size() > 4})
        ->Train(DeviceDescriptor::CPUDevice());

    std::ostringstream line;
    line << std::setprecision(17) << "[" << WorkerRank() << ", " << statistic.Value()->AsScalar<double>() << ", "
         << trainer->TotalNumberOfUnitsSeen(DataUnit::Minibatch);
    for (const Parameter& parameter : {lower, upper})
        for (size_t i = 0; i < parameter.Shape().TotalSize(); ++i)
            line << ", " << parameter.Value()->DataBuffer<double>()[i];
    PrintLine(line.str() + "]");
}

// memory CHECKPOINT SHARDS
// Resumes if it can, trains 32 MiB of weights with Adam, and saves. Prints the rank, its peak memory before the save
// and after it, and a sum of the weights.
void MeasureMemory(const Words& words)
{
    constexpr size_t size = 2048;
    const Variable x = InputVariable({size}, DataType::Float);
    const Parameter first({size, size}, DataType::Float, GlorotUniformInitializer(1, 1, 0, 1));
    const Parameter second({size, size}, DataType::Float, GlorotUniformInitializer(1, 1, 0, 2));
    const FunctionPtr loss = SquaredError(Times(second, Times(first, x)), x);
    const TrainerPtr trainer = CreateTrainer(
        nullptr, loss,
        {DataParallelDistributedLearner(AdamLearner({first, second}, 1e-4, 0.9), {.shardUpdate = words.at(1) == "1"})});
    const auto peak = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_maxrss;
    };
    if (std::ifstream(words.at(0)))
        trainer->RestoreFromCheckpoint(Wide(words[0]));
    const DeviceDescriptor cpu = DeviceDescriptor::CPUDevice();
    const auto step = [&] {
        trainer->TrainMinibatch({{x, Value::CreateBatch({size}, std::vector<float>(size, 0.1F), cpu)}}, false);
    };
    if (trainer->TotalNumberOfSamplesSeen() == 0)
        step();
    const long beforeSave = peak();
    trainer->SaveCheckpoint(Wide(words[0]));
    step();
    std::ostringstream line;
    line << std::setprecision(17) << "[" << WorkerRank() << ", " << beforeSave << ", " << peak() << ", "
         << std::accumulate(second.Value()->DataBuffer<float>(), second.Value()->DataBuffer<float>() + size * size,
                            0.0);
    PrintLine(line.str() + "]");
}

// progress DATA CHECKPOINT SAMPLES
void ShowProgress(const Words& words)
{
    const Variable x = InputVariable({3}, DataType::Float);
    const Parameter centre({3}, 0.0F);
    const FunctionPtr loss = SquaredError(centre, x);
    const TrainerPtr trainer =
        CreateTrainer(loss, loss, loss, {DataParallelDistributedLearner(SGDLearner({centre}, 0.1))},
                      {CreateProgressPrinter({.metricName = L"error", .interval = std::chrono::seconds(0)})});
    const auto read = [&](size_t sweeps) {
        return CNTKTextFormatReader(Wide(words.at(0)), {{L"x", 3}, {L"y", 2}}, {.maxSweeps = sweeps});
    };
    const MinibatchSourcePtr source = read(100);
    CreateTrainingSession(trainer, source, 5, {{x, source->StreamInfo(L"x")}}, std::stoul(words.at(2)), 10,
                          DataUnit::Sample, {Wide(words.at(1))}, {nullptr}, {read(1)})
        ->Train(DeviceDescriptor::CPUDevice());
}

// events FOLDER
void WriteEvents(const Words& words)
{
    const Variable x = InputVariable({3}, DataType::Float, L"x");
    const Variable inside = PlaceholderVariable();
    const FunctionPtr layer =
        AsBlock(Tanh(Times(Parameter({2, 3}, 0.0F, DeviceDescriptor::CPUDevice(), L"w"), inside, L"product"), L"out"),
                {{inside, x}}, L"Dense", L"layer");
    Internal::TensorBoardFileWriter writer(Wide(words.at(0)), Negate(Negate(layer, L"twice"), L"twice"));
    std::string results = std::to_string(writer.Flush());
    for (const uint64_t step : {0UL, 1UL, 5000000000UL})
        writer.WriteValue(L"loss/\u00e9", step == 0 ? 0.0F : 2.5F, step);
    const std::vector<float> planes{0, 300, 10, 20, 30, -1}; // Two pixels side by side.
    writer.WriteImage(L"picture", std::make_shared<NDArrayView>(NDShape{2, 1, 3, 1}, planes), 7);
    results += std::to_string(writer.Close());
    writer.WriteValue(L"later", 1, 8);
    PrintLine(results);
}
} // namespace

int main(int argc, char** argv)
{
    const std::map<std::string, void (*)(const Words&)> runs{{"save", Save},
                                                             {"restore", Restore},
                                                             {"train", Train},
                                                             {"memory", MeasureMemory},
                                                             {"progress", ShowProgress},
                                                             {"events", WriteEvents}};
    try
    {
        runs.at(argc < 2 ? "" : argv[1])({argv + 2, argv + argc});
        return 0;
    }
    catch (const std::exception& error)
    {
        std::cerr << error.what() << "\n";
        return 1;
    }
}
