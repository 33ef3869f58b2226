// With virtual workers, any number of ranks must train a model of the same bytes.
#include "Base/Parts.h"
#include "Base/Worker.h"
#include "ExactCases.h"
#include "RandomGraphs.h"

#include <Lockstep/Layers.h>

using namespace support;
using namespace support::exact;
using graphs::Device;

namespace
{
// Sets an environment variable for as long as it lives.
class ScopedVariable
{
public:
    ScopedVariable(const char* name, const char* value) : m_name(name) { setenv(name, value, 1); }
    ScopedVariable(const ScopedVariable&) = delete;
    ScopedVariable& operator=(const ScopedVariable&) = delete;
    ~ScopedVariable() { unsetenv(m_name); }

private:
    const char* m_name;
};

// Each job numbers its uids from 0, as a new process does.
std::vector<Numbers> ResultsOfRanks(size_t ranks, const std::function<Numbers()>& work)
{
    return graphs::ResultsOfRanks(ranks, [&] {
        lockstep::CurrentWorker().nextUid = 0;
        return work();
    });
}

Numbers ModelBytes(const FunctionPtr& model)
{
    std::vector<unsigned char> bytes;
    model->Save(bytes);
    return {bytes.begin(), bytes.end()};
}

// Returns what one rank gives, after checking that every rank of the other jobs gives the same.
Numbers CheckSameAtAnyCount(std::initializer_list<size_t> counts, const std::function<Numbers()>& work)
{
    const Numbers expected = ResultsOfRanks(1, work).front();
    for (const size_t ranks : counts)
        for (const Numbers& actual : ResultsOfRanks(ranks, work))
            BOOST_TEST((actual == expected), ranks << " ranks differ by " << RelativeError(actual, expected));
    return expected;
}

// Returns the sum as a formula, in which each rank adds up its own parts first.
std::string FormulaOf(size_t count, size_t ranks)
{
    const auto take = [](std::vector<std::string>& stack, const std::string& addend, lockstep::SumStep step) {
        BOOST_REQUIRE(step.level == stack.size());
        stack.push_back(addend);
        for (size_t add = 0; add < step.adds; ++add, stack.pop_back())
            stack[stack.size() - 2] = "(" + stack[stack.size() - 2] + "+" + stack.back() + ")";
    };
    std::vector<std::string> sums;
    for (size_t rank = 0, next = 0; rank < ranks; ++rank)
    {
        const lockstep::Parts parts(count, rank, ranks);
        std::vector<std::string> terms;
        for (size_t part = 0; part < parts.Own().Size(); ++part)
            take(terms, std::to_string(parts.Own().begin + part), parts.OwnSteps()[part]);
        BOOST_REQUIRE(terms.size() == parts.OwnTerms());
        BOOST_TEST((terms.size() == 1 || !std::has_single_bit(ranks)));
        for (const std::string& term : terms)
            take(sums, term, parts.TermSteps()[next++]);
    }
    BOOST_REQUIRE(sums.size() == 1U);
    return sums.front();
}

TrainerPtr ExactTrainer(const FunctionPtr& loss, size_t virtualWorkers, const FunctionPtr& metric = nullptr)
{
    const LearnerPtr learner = SGDLearner(loss->Parameters(), TrainingParameterPerSampleSchedule(0.01));
    return CreateTrainer(loss, loss, metric,
                         {DataParallelDistributedLearner(learner, {.virtualWorkers = virtualWorkers})});
}

std::string Sentences()
{
    std::string text;
    const Numbers numbers = RandomNumbers(1000, 1);
    for (size_t sequence = 0, next = 0; sequence < 40; ++sequence)
        for (size_t step = 0; step <= sequence * 7 % 12; ++step, next += 2)
            text += std::to_string(sequence) + " |x " + std::to_string(numbers[next]) + " " +
                    std::to_string(numbers[next + 1]) + "\n";
    return text;
}

// A recurrent network that a reader feeds.
struct ReaderRun
{
    ReaderRun(const std::wstring& data, size_t virtualWorkers, size_t truncation)
    {
        Internal::ResetRandomSeed(3);
        const Variable states = Layers::LSTM(5)(Dropout(x, 0.25));
        loss = SquaredError(Layers::Linear(2)(Layers::BatchNormalization()(states)), x);
        trainer = ExactTrainer(loss, virtualWorkers);
        MinibatchSourceConfig config({CTFDeserializer(data, {{L"x", 2}})});
        config.truncationLength = truncation;
        config.maxSweeps = 2;
        source = CreateCompositeMinibatchSource(config);
    }

    ReaderRun& Train(size_t steps)
    {
        for (size_t step = 0; step < steps; ++step)
        {
            const auto& streams = source->GetNextMinibatch(0, 44, WorkerCount(), WorkerRank(), Device());
            if (streams.empty())
                break;
            trainer->TrainMinibatch({{x, streams.begin()->second}}, Device());
        }
        return *this;
    }

    void Save(const std::wstring& path) const { trainer->SaveCheckpoint(path, source->GetCheckpointState()); }

    ReaderRun& Restore(const std::wstring& path)
    {
        source->RestoreFromCheckpoint(trainer->RestoreFromCheckpoint(path));
        return *this;
    }

    Variable x = InputVariable({2}, DataType::Float);
    FunctionPtr loss;
    TrainerPtr trainer;
    MinibatchSourcePtr source;
};
} // namespace

BOOST_AUTO_TEST_SUITE(ExactTests)

BOOST_AUTO_TEST_CASE(TheOrderOfASumDoesNotDependOnTheRanks)
{
    BOOST_TEST(FormulaOf(6, 1) == "((0+(1+2))+(3+(4+5)))");
    for (const size_t count : {1, 2, 3, 5, 7, 8, 12, 13, 31, 33, 64, 100})
        for (size_t ranks = 2; ranks <= count; ranks += 1 + ranks / 8)
            BOOST_TEST(FormulaOf(count, ranks) == FormulaOf(count, 1));
}

BOOST_AUTO_TEST_CASE(EveryVariantSavesTheSameBytes)
{
    for (const Variant& variant : Variants())
    {
        BOOST_TEST_INFO_SCOPE(variant.name);
        CheckSameAtAnyCount({2, 3, 7}, [&] {
            Run run(variant, 7);
            Numbers results = run.Train().Results();
            graphs::Append(results, ModelBytes(Sqrt(run.trainer->LossFunction())));
            return results;
        });
    }
}

BOOST_AUTO_TEST_CASE(ItIsTheOrdinaryModelUpToRounding)
{
    for (const Variant& variant : Variants())
    {
        BOOST_TEST_INFO_SCOPE(variant.name);
        const Numbers ordinary = ResultsOfRanks(1, [&] { return Run(variant, 0).Train().Results(); }).front();
        const Numbers exact = ResultsOfRanks(1, [&] { return Run(variant, 8).Train().Results(); }).front();
        BOOST_TEST(RelativeError(exact, ordinary) <= 1e-4);
        BOOST_TEST((exact != ordinary)); // Otherwise the tests of equality would prove nothing.
    }
}

BOOST_AUTO_TEST_CASE(ManyMorePartsThanSamples)
{
    CheckSameAtAnyCount({5, 24}, [] { return Run(Variants().at(1), 100).Train(0, 3).Results(); });
}

BOOST_AUTO_TEST_CASE(ThreadsChangeNothing)
{
    for (const MixedPrecision precision : {MixedPrecision::Off, MixedPrecision::BFloat16Emulated})
        for (const Variant& variant : std::span(Variants()).first(4))
            CheckSameAtAnyCount({2, 3}, [&] {
                SetMixedPrecision(precision);
                SetMaxNumCPUThreads(WorkerCount() == 1 ? 3 : 1 + 3 * WorkerRank());
                return Run(variant, 8).Train().Results();
            });
}

// The sizes lead to parts that are multiplied together, in pairs and alone.
BOOST_AUTO_TEST_CASE(PartsOfEverySize)
{
    const auto train = [](size_t virtualWorkers) {
        Internal::ResetRandomSeed(1);
        const Network network = Perceptron();
        const TrainerPtr trainer = ExactTrainer(ElementTimes(network.loss, Constant::Scalar(0.01F)), virtualWorkers);
        for (const size_t size : {500, 1150, 2307})
        {
            const auto [first, count] = ShareOfWorker(size);
            trainer->TrainMinibatch(network.data(first, count), false, Device());
        }
        return graphs::StateOf(network.loss);
    };
    const Numbers exact = CheckSameAtAnyCount({2, 4, 6}, [&] { return train(6); });
    BOOST_TEST(RelativeError(exact, ResultsOfRanks(1, [&] { return train(0); }).front()) <= 1e-5);
}

BOOST_AUTO_TEST_CASE(RandomGraphsFromTheOperatorTable)
{
    for (size_t seed = 0; seed < OperatorTable().size(); ++seed)
    {
        const auto train = [&](size_t virtualWorkers) {
            const graphs::GraphToTrain graph = graphs::RandomGraph(seed);
            const TrainerPtr trainer = ExactTrainer(graph.loss, virtualWorkers, graph.metric);
            Numbers results;
            for (size_t step = 0; step < 2; ++step)
            {
                const auto [first, count] = ShareOfWorker(graphs::Sequences);
                trainer->TrainMinibatch(graphs::SequencesOf(graph.feed, first, count), false, Device());
                graphs::Append(results,
                               {trainer->PreviousMinibatchLossAverage(), trainer->PreviousMinibatchEvaluationAverage(),
                                static_cast<double>(trainer->PreviousMinibatchSampleCount())});
            }
            graphs::Append(results, graphs::StateOf(Combine({graph.loss, graph.metric})));
            return results;
        };
        BOOST_TEST_CONTEXT("seed " << seed << ": " << graphs::RandomGraph(seed).name)
        {
            const size_t parts = 3 + seed % 5;
            const Numbers exact = CheckSameAtAnyCount({2 + seed / 5 % (parts - 1)}, [&] { return train(parts); });
            BOOST_TEST(RelativeError(exact, ResultsOfRanks(1, [&] { return train(0); }).front()) <= 1e-11);
        }
    }
}

BOOST_AUTO_TEST_CASE(ARunGoesOnAtAnotherCount)
{
    const TemporaryFile file("", "model");
    for (const Variant& variant : Variants())
    {
        BOOST_TEST_INFO_SCOPE(variant.name);
        const auto stretch = [&](size_t ranks, size_t first, size_t end) {
            const auto work = [&] {
                Run run(variant, 5);
                if (first != 0)
                    run.trainer->RestoreFromCheckpoint(file.Path());
                run.Train(first, end).trainer->SaveCheckpoint(file.Path());
                Numbers bytes = ModelBytes(Sqrt(run.trainer->LossFunction())); // This operator gets its uid only now.
                std::ifstream saved(std::filesystem::path(file.Path()), std::ios::binary);
                bytes.insert(bytes.end(), std::istreambuf_iterator<char>(saved), {});
                return bytes;
            };
            return ResultsOfRanks(ranks, work).front();
        };
        const Numbers unbroken = stretch(1, 0, 5);
        stretch(3, 0, 1);
        stretch(2, 1, 3);
        BOOST_TEST((stretch(4, 3, 5) == unbroken));
    }
}

BOOST_AUTO_TEST_CASE(AReaderDealsWholeParts)
{
    const TemporaryFile data(Sentences());
    const TemporaryFile file("", "model");
    for (const size_t truncation : {0, 4})
    {
        BOOST_TEST_INFO_SCOPE("truncation " << truncation);
        const auto run = [&](size_t parts) { return ReaderRun(data.Path(), parts, truncation); };
        const Numbers unbroken = CheckSameAtAnyCount({2, 3, 6}, [&] { return ModelBytes(run(6).Train(99).loss); });
        RunWorkers(3, [&] { run(6).Train(2).Save(file.Path()); });
        RunWorkers(1, [&] { run(6).Restore(file.Path()).Train(3).Save(file.Path()); });
        const auto finish = [&] { return ModelBytes(run(6).Restore(file.Path()).Train(99).loss); };
        BOOST_TEST((ResultsOfRanks(4, finish).front() == unbroken));

        const auto state = [&](size_t parts) {
            return ResultsOfRanks(2, [&] { return graphs::StateOf(run(parts).Train(8).loss); }).front();
        };
        BOOST_TEST(RelativeError(state(6), state(0)) <= 1e-4);
    }
}

BOOST_AUTO_TEST_CASE(AReaderThatDealsPartsStillFeedsAnEvaluation)
{
    const TemporaryFile data(Sentences());
    const auto test = [&](size_t virtualWorkers) {
        const ReaderRun run(data.Path(), virtualWorkers, 4);
        const EvaluatorPtr evaluator = CreateEvaluator(run.loss);
        Numbers losses;
        for (size_t step = 0; step < 6; ++step)
        {
            const auto& streams = run.source->GetNextMinibatch(0, 44, WorkerCount(), WorkerRank(), Device());
            losses.push_back(evaluator->TestMinibatch({{run.x, streams.begin()->second}}, Device(), true));
        }
        return losses;
    };
    BOOST_TEST(RelativeError(ResultsOfRanks(2, [&] { return test(6); }).front(),
                             ResultsOfRanks(1, [&] { return test(0); }).front()) <= 1e-6);
}

// Three ranks saved the sample after two steps with six virtual workers, while sequences were open.
BOOST_AUTO_TEST_CASE(TheSavedStateOfPartsStillOpens)
{
    const TemporaryFile data(Sentences());
    const std::wstring sample = std::filesystem::path(LOCKSTEP_TESTS "/Unit/Samples/carried-parts-1").wstring();
    const auto resume = [&] { return graphs::StateOf(ReaderRun(data.Path(), 6, 4).Restore(sample).Train(2).loss); };
    const auto unbroken = [&] { return graphs::StateOf(ReaderRun(data.Path(), 6, 4).Train(4).loss); };
    BOOST_TEST(RelativeError(ResultsOfRanks(2, resume).front(), ResultsOfRanks(1, unbroken).front()) <= 1e-6);
}

BOOST_AUTO_TEST_CASE(FetchedOutputsCoverTheRanksShare)
{
    const auto fetch = [](size_t virtualWorkers) {
        Internal::ResetRandomSeed(1);
        const Network network = Transformer();
        const Variable mean = ReduceMean(network.loss, Axis::AllAxes());
        const TrainerPtr trainer = ExactTrainer(network.loss, virtualWorkers, mean);
        Feed outputs{{network.loss, nullptr}, {mean, nullptr}};
        trainer->TrainMinibatch(network.data(7 * WorkerRank(), 7), false, outputs, Device());
        Numbers numbers = NumbersOf(outputs.at(network.loss)->Data());
        graphs::Append(numbers, NumbersOf(outputs.at(mean)->Data()));
        numbers.push_back(static_cast<double>(outputs.at(network.loss)->MaskedCount()));
        return numbers;
    };
    BOOST_TEST(RelativeError(ResultsOfRanks(2, [&] { return fetch(6); }).back(),
                             ResultsOfRanks(2, [&] { return fetch(0); }).back()) <= 1e-6);
}

BOOST_AUTO_TEST_CASE(TheEnvironmentMakesAnyTrainerExact)
{
    const auto train = [](bool isDistributed) {
        Internal::ResetRandomSeed(1);
        const Network network = ImageNetwork();
        const LearnerPtr learner = SGDLearner(network.loss->Parameters(), 0.01);
        const TrainerPtr trainer = CreateTrainer(network.loss, network.loss,
                                                 {isDistributed ? DataParallelDistributedLearner(learner) : learner});
        for (size_t step = 0; step < 2; ++step)
            trainer->TrainMinibatch(network.data(12 * step + WorkerRank() * 12 / WorkerCount(), 12 / WorkerCount()),
                                    false, Device());
        return ModelBytes(network.loss);
    };
    const ScopedVariable parts("LOCKSTEP_VIRTUAL_WORKERS", "6");
    CheckSameAtAnyCount({2, 3}, [&] { return train(WorkerCount() != 1); });
}

BOOST_AUTO_TEST_CASE(AShareThatCutsAPartIsAnErrorOnEveryRank)
{
    RunWorkers(3, [] {
        const Network network = Perceptron();
        const TrainerPtr trainer = ExactTrainer(network.loss, 8);
        constexpr std::array firsts{0U, 6U, 15U};
        BOOST_TEST(ShareOfWorker(24).first == firsts.at(WorkerRank()));
        BOOST_TEST(Throws<std::invalid_argument>(
            "the share of rank 0 cuts a part of the minibatch: it has 8 of the 24 samples or sequences, but with 8 "
            "virtual workers it must have the 6 from number 0 on",
            [&] { trainer->TrainMinibatch(network.data(8 * WorkerRank(), 8), false, Device()); }));
    });
}

BOOST_AUTO_TEST_CASE(AMinibatchThatWasReadTooEarlyIsAnError)
{
    const TemporaryFile data(Sentences());
    RunWorkers(2, [&] {
        const MinibatchData early =
            CNTKTextFormatReader(data.Path(), {{L"x", 2}})->GetNextMinibatch(40).begin()->second;
        const ReaderRun run(data.Path(), 4, 0);
        BOOST_TEST(Throws("create the learner before reading",
                          [&] { run.trainer->TrainMinibatch({{run.x, early}}, Device()); }));
    });
}

BOOST_AUTO_TEST_CASE(SumsThatTheProgramTakesAreRefused)
{
    const TemporaryFile data(Sentences());
    const ScopedVariable parts("LOCKSTEP_VIRTUAL_WORKERS", "4");
    RunWorkers(2, [&] {
        const Parameter weight({1}, 0.F, Device());
        std::unordered_map<Parameter, NDArrayViewPtr> byHand{{weight, weight.Value()->DeepClone()}};
        BOOST_TEST(Throws("without a Trainer", [&] { SGDLearner({weight}, 0.01)->Update(byHand, 1, false); }));
        const ReaderRun run(data.Path(), 0, 0);
        const MinibatchData share = run.source->GetNextMinibatch(0, 44, 2, WorkerRank(), Device()).begin()->second;
        const TrainerPtr local = CreateTrainer(run.loss, run.loss, {SGDLearner(run.loss->Parameters(), 0.01)});
        BOOST_TEST(Throws("the learner does not sum", [&] { local->TrainMinibatch({{run.x, share}}, Device()); }));
        std::unordered_map<Parameter, NDArrayViewPtr> gradients;
        BOOST_TEST(
            Throws("without a Trainer", [&] { run.trainer->ParameterLearners()[0]->Update(gradients, 1, false); }));
    });
}

BOOST_AUTO_TEST_CASE(SequencesThatGoOnMustStayInTheirParts)
{
    const TemporaryFile file("", "model");
    RunWorkers(2, [&] {
        const Variable x = InputVariable({1}, DataType::Float);
        const TrainerPtr trainer = ExactTrainer(Layers::LSTM(1)(x), 2);
        const auto train = [&](size_t all, bool begin) {
            const size_t count = ShareOfWorker(all).count;
            const std::vector sequences(count, std::vector{1.F, 2.F});
            trainer->TrainMinibatch(
                {{x, count == 0 ? nullptr : Value::Create({1}, sequences, std::vector(count, begin), Device())}}, false,
                Device());
        };
        train(4, true);
        train(4, false);
        trainer->SaveCheckpoint(file.Path());
        BOOST_TEST(Throws("would move to other virtual workers", [&] { train(1, false); }));
        train(3, true);
        trainer->RestoreFromCheckpoint(file.Path());
        BOOST_TEST(Throws("from a minibatch of 4 sequences", [&] { train(3, false); }));
        train(4, false);
    });
}

BOOST_AUTO_TEST_CASE(AWarmUpOnSharesIsRefused)
{
    RunWorkers(2, [] {
        const Network network = Perceptron();
        const LearnerPtr learner =
            DataParallelDistributedLearner(SGDLearner(network.loss->Parameters(), 0.01), {.virtualWorkers = 4}, 100);
        const TrainerPtr trainer = CreateTrainer(network.loss, network.loss, {learner});
        BOOST_TEST(Throws("cannot be combined with a warm-up",
                          [&] { trainer->TrainMinibatch(network.data(4 * WorkerRank(), 4), false, Device()); }));
    });
}

BOOST_AUTO_TEST_CASE(WhatDependsOnTheRanksIsRefused)
{
    using Distribute = std::function<LearnerPtr(const LearnerPtr&)>;
    const auto refuses = [](const std::string& fragment, const Distribute& distribute) {
        return Throws<std::invalid_argument>(fragment, [&] {
            RunWorkers(3, [&] {
                const FunctionPtr loss = Perceptron().loss;
                CreateTrainer(loss, loss, {distribute(SGDLearner(loss->Parameters(), 0.01))});
            });
        });
    };
    const auto with = [](const DataParallelOptions& options) -> Distribute {
        return [=](const LearnerPtr& learner) { return DataParallelDistributedLearner(learner, options); };
    };
    BOOST_TEST(refuses("3 ranks, but only 2 virtual workers", with({.virtualWorkers = 2})));
    BOOST_TEST(refuses("at most 65536", with({.virtualWorkers = 65537})));
    {
        const ScopedVariable fraction("LOCKSTEP_VIRTUAL_WORKERS", "4.5");
        BOOST_TEST(refuses("must be a whole number", with({})));
    }
    const ScopedVariable parts("LOCKSTEP_VIRTUAL_WORKERS", "4");
    BOOST_TEST(refuses("bfloat16", with({.compression = GradientCompression::BFloat16})));
    BOOST_TEST(refuses("averaging by workers", with({.averaging = GradientAveraging::ByWorkers})));
    BOOST_TEST(refuses("per-rank statistics", with({.perRankStatistics = true})));
    BOOST_TEST(refuses("per-rank statistics", with({.synchronizeBatchNormalization = false})));
    BOOST_TEST(refuses("a learner of the program's own", [](const LearnerPtr& learner) {
        struct Own final : Learner
        {
            explicit Own(const LearnerPtr& other) : Learner(other->Parameters(), 1.0) {}
            bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& /*gradients*/, size_t /*samples*/,
                        bool /*sweepEnd*/) override
            {
                return true;
            }
            void ResetSmoothedGradients() override {}
        };
        return std::make_shared<Own>(learner);
    }));
    BOOST_TEST(refuses("quantized gradients", [](const LearnerPtr& learner) {
        return CreateQuantizedDataParallelDistributedLearner(QuantizedMPICommunicator(true, true, 1), learner, 0);
    }));
    BOOST_TEST(refuses("block momentum", [](const LearnerPtr& learner) {
        return CreateBlockMomentumDistributedLearner(MPICommunicator(), learner, 0, 100);
    }));
}

BOOST_AUTO_TEST_SUITE_END()
