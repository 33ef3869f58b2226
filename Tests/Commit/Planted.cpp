// planted WORD...: trains with the classes of Parts.h, for `lockstep commit` to vet.
// planted calls WORD... [/ WORD...]...: makes the public calls on them for each list of words, and prints the findings.
#include "Commit/Parts.h"

#include <Lockstep/Vetting.h>

#include <fstream>
#include <iostream>
#include <optional>

using namespace planted;

namespace
{
constexpr size_t MinibatchSize = 8;

MinibatchSourcePtr NewSource()
{
    if (!Has("format"))
        return std::make_shared<Points>();
    MinibatchSourceConfig config({UserDeserializer(L"points", std::make_shared<PointFormat>())});
    config.maxSweeps = 3;
    return CreateCompositeMinibatchSource(config);
}

void Train()
{
    const Variable x = InputVariable({2}, ElementType());
    const Parameter weights({5, 2}, ElementType(), UniformInitializer(1, 1), Cpu, L"weights");
    const FunctionPtr hidden = AsComposite(std::make_shared<Activation>(Times(weights, x)));
    const FunctionPtr loss = SquaredError(Times(Parameter({2, 5}, ElementType(), UniformInitializer(1, 2)), hidden), x);
    const LearnerPtr local = std::make_shared<Descent>(loss->Parameters());
    Points().StreamInfo(L"x"); // The checks must not touch a source that no longer exists.
    std::optional<Points> onStack;
    const MinibatchSourcePtr source =
        Has("on-stack") ? MinibatchSourcePtr(MinibatchSourcePtr(), &onStack.emplace()) : NewSource();
    std::ofstream("log.txt") << "overwritten\n";

    if (Has("by-hand"))
    {
        for (int step = 0; step < 3; ++step)
        {
            Values sums{{loss->Parameters()[0], nullptr}, {loss->Parameters()[1], nullptr}};
            loss->Gradients({{x, source->GetNextMinibatch(MinibatchSize).begin()->second.data}}, sums);
            std::unordered_map<Parameter, NDArrayViewPtr> gradients;
            for (const auto& [parameter, sum] : sums)
                gradients[Parameter(parameter)] = sum->Data();
            local->Update(gradients, MinibatchSize, false);
        }
        if (!Has("then-trainer"))
            return;
    }

    const bool isAlone = Has("alone");
    const TrainerPtr trainer = CreateTrainer(
        hidden, loss, {isAlone ? local : CreateDataParallelDistributedLearner(std::make_shared<Relay>(), local, 0)});
    if (Has("session"))
        return CreateTrainingSession(trainer, source, MinibatchSize, {{x, *source->StreamInfos().begin()}}, SIZE_MAX,
                                     SIZE_MAX, DataUnit::Sample, {L"model"})
            ->Train(Cpu);
    for (;;)
    {
        const auto& minibatch = isAlone ? source->GetNextMinibatch(MinibatchSize)
                                        : source->GetNextMinibatch(0, MinibatchSize, WorkerCount(), WorkerRank());
        if (minibatch.empty())
            return;
        trainer->TrainMinibatch({{x, minibatch.begin()->second}});
    }
}

// Calls the function and the learner as a test of them would, without a graph.
void UseDirectly()
{
    const Variable x = InputVariable({2}, ElementType(), true, L"x");
    const FunctionPtr function = std::make_shared<Activation>(x);
    Values outputs{{function->Output(), nullptr}};
    const BackPropStatePtr state = function->Forward({{x, std::make_shared<Value>(ViewOf({2, 1, 1}, {0.5, -1}))}},
                                                     outputs, Cpu, {function->Output()});
    Values ofOperands{{x, nullptr}};
    function->Backward(state, outputs, ofOperands);

    const std::vector parameters{Parameter({2}, ElementType(), 1.0), Parameter({2}, ElementType(), 2.0)};
    std::unordered_map<Parameter, NDArrayViewPtr> gradients;
    for (const Parameter& parameter : parameters)
        gradients[parameter] = ViewOf({2}, {1, -2});
    Descent(parameters).Update(gradients, 1, false);
}

// Prints one line, which Tests/Commit/calls.py reads.
void Print(const Finding& finding)
{
    std::cout << (finding                              ? "passed"
                  : finding.verdict == Verdict::Failed ? "failed"
                                                       : "unchecked")
              << ": " << finding.message << '\n'
              << std::flush;
}

// The operand has two sequences of different lengths, and its first elements lie exactly at the kink.
Finding VetActivation()
{
    const size_t size = Has("large") ? 100000 : 12;
    const Variable x = InputVariable({size}, ElementType(), true, L"x");
    Numbers numbers(4 * size);
    for (size_t i = 2; i < numbers.size(); ++i)
        numbers[i] = std::sin(static_cast<double>(i * i));
    const auto mask = std::make_shared<NDMask>(NDShape{2, 2});
    mask->MarkSequenceBegin({0, 0}, {1, 2});
    mask->InvalidateSection({1, 0}, {1, 1});
    GradientVettingOptions options;
    options.elements = Has("large") ? 2 : options.elements;
    return VetGradient(std::make_shared<Activation>(x),
                       {{x, std::make_shared<Value>(ViewOf({size, 2, 2}, numbers), mask)}}, options);
}

Finding VetBuiltInLearners()
{
    const std::vector<Parameter> p{Parameter({3, 2}, ElementType(), UniformInitializer(1, 1))};
    const NDArrayViewPtr before = p[0].Value()->DeepClone();
    const LearningRateSchedule rate(std::vector{0.1, 0.01}, 100);
    const MomentumSchedule momentum(0.9);
    AdditionalLearningOptions noisy;
    noisy.gaussianNoiseInjectionStdDev = 0.01;
    const auto remembering = [](const Parameter& weights, const Variable& gradient) {
        const Variable sum = Constant(weights.Shape(), ElementType(), 0.0);
        return Assign(weights, Minus(weights, Assign(sum, Plus(sum, gradient))));
    };
    const std::vector<std::function<LearnerPtr()>> makers{
        [&] { return SGDLearner(p, rate, noisy); },
        [&] { return MomentumSGDLearner(p, rate, momentum); },
        [&] { return NesterovLearner(p, rate, momentum); },
        [&] { return FSAdaGradLearner(p, rate, momentum); },
        [&] { return AdamLearner(p, rate, momentum); },
        [&] { return AdaGradLearner(p, rate); },
        [&] { return RMSPropLearner(p, rate, 0.9, 1.2, 0.7, 10, 0.1); },
        [&] { return AdaDeltaLearner(p, rate); },
        [&] { return UniversalLearner(p, remembering); },
        [&] { return DataParallelDistributedLearner(AdamLearner(p, rate, momentum)); },
    };
    Finding finding;
    for (const std::function<LearnerPtr()>& make : makers)
        if (finding = VetLearner(make); !finding)
            break;
    return Internal::AreEqual(*before, *p[0].Value()) ? finding : Finding{Verdict::Failed, "the weights have changed"};
}

void Call()
{
    if (Has("gradient"))
        Print(VetActivation());
    if (Has("learner"))
        Print(VetLearner([] { return std::make_shared<Descent>(std::vector{Parameter({3}, ElementType(), 1.0)}); }));
    if (Has("built-in-learners"))
        Print(VetBuiltInLearners());
    if (Has("shares"))
        Print(VetSourceShares(NewSource, MinibatchSize));
    if (Has("restore"))
        Print(VetSourceRestore(NewSource, MinibatchSize));
    if (!Has("communicator"))
        return;
    std::array<Finding, 3> findings;
    RunWorkers(findings.size(), [&] {
        findings.at(WorkerRank()) =
            VetCommunicator(Has("library") ? InitializeDistributed() : std::make_shared<Relay>());
    });
    Print(std::ranges::max(findings, {}, &Finding::verdict));
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        const std::vector<std::string> arguments(argv + 1, argv + argc);
        Words.insert(arguments.begin(), arguments.end());
        if (Has("directly"))
            return UseDirectly(), 0;
        if (!Has("calls"))
            return RunWorkers(Train), 0;
        for (auto first = arguments.begin(); first != arguments.end();)
        {
            const auto end = std::find(first + 1, arguments.end(), "/");
            Words = {first, end};
            Call();
            first = end;
        }
    }
    catch (const std::exception& error)
    {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
