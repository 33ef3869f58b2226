// The options of the data-parallel learner, several trainers at once, and the warning of a non-finite gradient.
#include "Distributed/EveryLearner.h"
#include "Distributed/Model.h"

#include <fcntl.h>
#include <malloc.h>

#include <span>
#include <thread>

using namespace std::chrono_literals;
using namespace support;

namespace
{
using Parameters = std::vector<Parameter>;

constexpr DataParallelOptions Sharded{.shardUpdate = true};
constexpr DataParallelOptions Compressed{.compression = GradientCompression::BFloat16};
constexpr DataParallelOptions ShardedAndCompressed{.shardUpdate = true, .compression = GradientCompression::BFloat16};

Numbers AllWeights(const Parameters& parameters)
{
    Numbers weights;
    for (const Parameter& parameter : parameters)
        std::ranges::copy(NumbersOf(parameter.Value()), std::back_inserter(weights));
    return weights;
}

// Runs `work` on serial workers, checks that they all return the same numbers, and returns those.
Numbers OnWorkers(size_t workers, const std::function<Numbers()>& work)
{
    std::vector<Numbers> results(workers);
    RunWorkers(workers, [&] { results[WorkerRank()] = work(); });
    BOOST_TEST(std::ranges::count(results, results[0]) == static_cast<ptrdiff_t>(workers), "the replicas differ");
    return results[0];
}

Model Distributed(const MakeLearner& make, const DataParallelOptions& options, size_t warmUp = 0)
{
    return Model(
        {.type = DataType::Double,
         .records = false,
         .seed = WorkerRank(),
         .learner = [&](const Parameters& p) { return DataParallelDistributedLearner(make(p), options, warmUp); }},
        false);
}

// Each step has 4 samples, whose shares rotate among the workers from step to step. In every third step, worker 0
// accumulates all the samples and the other workers have none.
Numbers Train(const Model& model, size_t firstStep, size_t endStep, size_t warmUpSteps = 0)
{
    for (size_t step = firstStep; step < endStep; ++step)
    {
        const size_t share = (WorkerRank() + step) % WorkerCount();
        const size_t first = 4 * share / WorkerCount();
        if (step < warmUpSteps)
            model.trainer->TrainMinibatch(model.Samples(4 * step, 4), false, model.device);
        else if (step % 3 != 2)
            model.trainer->TrainMinibatch(model.Samples(4 * step + first, 4 * (share + 1) / WorkerCount() - first),
                                          false, model.device);
        else
        {
            for (size_t half = 0; half < 2 && WorkerRank() == 0; ++half)
                model.trainer->ComputeGradients(model.Samples(4 * step + 2 * half, 2), model.device);
            model.learners[0]->Update(WorkerRank() == 0 ? 4 : 0);
        }
    }
    return AllWeights(model.parameters);
}

std::string ErrorOutputOf(const std::function<void()>& action)
{
    const TemporaryFile file("");
    const std::filesystem::path path = file.Path();
    const int original = dup(STDERR_FILENO);
    const int opened = open(path.c_str(), O_WRONLY);
    if (original < 0 || opened < 0)
        throw std::runtime_error("standard error cannot be redirected");
    const std::shared_ptr<void> finally(nullptr, [=](void* /*none*/) {
        dup2(original, STDERR_FILENO);
        close(original);
        close(opened);
    });
    dup2(opened, STDERR_FILENO);
    action();
    std::ifstream text(path);
    return {std::istreambuf_iterator<char>(text), {}};
}

size_t BytesInUse()
{
    const auto usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

boost::test_tools::assertion_result HasGlibcsHeap(boost::unit_test::test_unit_id /*test*/)
{
    return BytesInUse() != 0;
}
} // namespace

BOOST_AUTO_TEST_SUITE(DataParallelTests)

BOOST_AUTO_TEST_CASE(EveryLearnerGivesTheSameNumbersSharded)
{
    std::map<std::string, MakeLearner> learners = EveryLearner();
    learners["a program's own"] = [](const Parameters& p) {
        return std::make_shared<RecordingLearner>(AdaGradLearner(p, 0.05));
    };
    for (const auto& [name, learner] : learners)
    {
        BOOST_TEST_INFO_SCOPE(name);
        const auto train = [make = learner](const DataParallelOptions& options) {
            return Train(Distributed(make, options, 4), 0, 5, 1);
        };
        BOOST_TEST(RelativeError(OnWorkers(3, [&] { return train(Sharded); }),
                                 OnWorkers(1, [&] { return train({}); })) <= 1e-12);
    }
}

BOOST_AUTO_TEST_CASE(LargeParametersAndMoreWorkersThanWeightsAreShardedToo)
{
    for (const auto& [workers, sizes] : {std::pair(3U, std::vector<size_t>{5, 70001, 3, 66000}), {7U, {2}}})
    {
        const auto train = [sizes = sizes](const DataParallelOptions& options) {
            const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
            Parameters parameters;
            std::unordered_map<Parameter, NDArrayViewPtr> gradients;
            for (const size_t size : sizes)
            {
                const DataType type = size == 3 ? DataType::Double : DataType::Float;
                const Parameter& parameter = parameters.emplace_back(NDShape{size}, type, 0.5, device);
                gradients[parameter] = ViewOf(type, {size}, RandomNumbers(size, WorkerRank()))->DeepClone(device);
            }
            const LearnerPtr local =
                RMSPropLearner(parameters, 0.05, 0.9, 1.2, 0.7, 10, 0.01, true, {0.001, 0.01, 0.01, 0.1, false, {}});
            const LearnerPtr learner = DataParallelDistributedLearner(local, options);
            learner->Update(gradients, 2, false);
            learner->RestoreFromCheckpoint(learner->CreateCheckpoint());
            learner->Update(gradients, 2, false);

            // Using the local learner directly gives it back its whole state, and a second distributed learner then
            // shards that again.
            for (const auto& [parameter, gradient] : gradients)
                gradient->CopyFrom(*parameter.Value());
            local->Update(gradients, 1, false);
            DataParallelDistributedLearner(local, options)->Update(gradients, 1, false);
            return AllWeights(parameters);
        };
        BOOST_TEST(RelativeError(OnWorkers(workers, [&] { return train(Sharded); }),
                                 OnWorkers(workers, [&] { return train({}); })) <= 1e-6);
    }
}

BOOST_AUTO_TEST_CASE(AWorkerAllocatesOnlyItsShareOfTheState, *boost::unit_test::precondition(HasGlibcsHeap))
{
    constexpr size_t workers = 4;
    constexpr double tableBytes = sizeof(float) << 20;
    const auto tablesEach = [](const DataParallelOptions& options, bool updates) {
        const size_t before = BytesInUse();
        size_t during = 0;
        RunWorkers(workers, [&] {
            const Parameter table({1 << 20}, 1.0F, Cpu);
            const LearnerPtr learner = DataParallelDistributedLearner(AdamLearner({table}, 0.1, 0.9), options);
            std::unordered_map<Parameter, NDArrayViewPtr> gradients{{table, table.Value()}};
            if (updates)
                learner->Update(gradients, 1, false);
            InitializeDistributed()->Barrier();
            during = WorkerRank() == 0 ? BytesInUse() : during;
            InitializeDistributed()->Barrier();
        });
        return static_cast<double>(during - before) / tableBytes / workers;
    };
    BOOST_TEST(tablesEach(Sharded, false) < 2); // Only the weights, plus padding for alignment.
    BOOST_TEST(tablesEach({}, true) - tablesEach(Sharded, true) > 2 - 2.0 / workers - 0.1);
}

BOOST_AUTO_TEST_CASE(CheckpointsDependOnNeitherShardingNorTheWorkerCount)
{
    const MakeLearner adam = EveryLearner().at("Adam");
    const TemporaryFile file("", "model");
    size_t step = 0;
    for (const auto& stage : {std::pair(3U, Sharded), {2U, Sharded}, {1U, {}}, {2U, {}}, {3U, Sharded}})
    {
        const Numbers resumed = OnWorkers(stage.first, [&] {
            const Model model = Distributed(adam, stage.second);
            if (step != 0)
                model.trainer->RestoreFromCheckpoint(file.Path());
            const Numbers weights = Train(model, step, step + 1);
            model.trainer->SaveCheckpoint(file.Path());
            return weights;
        });
        ++step;
        BOOST_TEST(RelativeError(resumed, OnWorkers(1, [&] { return Train(Distributed(adam, {}), 0, step); })) <=
                   1e-12);
    }
}

BOOST_AUTO_TEST_CASE(ASaveThatFailsOnOneWorkerFailsOnAllAndLosesNothing)
{
    const TemporaryFile file("", "model");
    const auto train = [&](bool tries) {
        const Model model = Distributed(EveryLearner().at("Adam"), Sharded);
        Train(model, 0, 1);
        if (tries)
            BOOST_TEST(Throws("absent", [&] { model.trainer->RestoreFromCheckpoint(file.Path() + L"absent"); }));
        model.trainer->ComputeGradients(model.Samples(0, 2 * WorkerRank()), model.device);
        if (tries)
            BOOST_TEST(Throws("call Update first", [&] { model.trainer->SaveCheckpoint(file.Path()); }));
        model.learners[0]->Update(2 * WorkerRank());
        return AllWeights(model.parameters);
    };
    BOOST_TEST((OnWorkers(2, [&] { return train(true); }) == OnWorkers(2, [&] { return train(false); })));
}

BOOST_AUTO_TEST_CASE(CompressionHalvesTheBytesAndRoundsToNearestEven)
{
    constexpr size_t count = 30000;
    const auto sum = [](const DataParallelOptions& options, size_t& bytes) {
        return OnWorkers(2, [&] {
            Numbers numbers{1 + 0x1p-8, 1 + 0x3p-8, -1 - 0x1.1p-8, 256};
            if (WorkerRank() == 1)
                numbers = {0, 0, 0, 3};
            numbers.resize(count);
            const Parameter weights({count}, 0.0F);
            std::unordered_map<Parameter, NDArrayViewPtr> gradients{
                {weights, ViewOf(DataType::Float, {count}, numbers)->DeepClone(weights.Value()->Device())}};
            const LearnerPtr learner = DataParallelDistributedLearner(
                SGDLearner({weights}, TrainingParameterPerSampleSchedule(-0.5)), options);
            learner->Update(gradients, 1, false);
            const size_t before = BytesSentByWorker();
            learner->Update(gradients, 1, false);
            bytes = BytesSentByWorker() - before;
            numbers = NumbersOf(weights.Value());
            numbers.resize(4);
            return numbers;
        });
    };
    size_t plain = 0;
    size_t bytes = 0;
    BOOST_TEST((sum({}, plain) == Numbers{1 + 0x1p-8, 1 + 0x3p-8, -1 - 0x1.1p-8, 259}));
    const Numbers rounded{1, 1 + 0x1p-6, -1 - 0x1p-7, 260};
    BOOST_TEST((sum(Compressed, bytes) == rounded));
    BOOST_TEST(bytes < plain * 51 / 100);
    BOOST_TEST((sum(ShardedAndCompressed, bytes) == rounded));
    BOOST_TEST(bytes < plain * 76 / 100); // The weights are sent uncompressed.
}

BOOST_AUTO_TEST_CASE(CompressedTrainingStaysCloseWithOrWithoutSharding)
{
    const auto train = [](const DataParallelOptions& options) {
        return OnWorkers(3, [&] { return Train(Distributed(Recipe().learner, options), 0, 4); });
    };
    const Numbers compressed = train(Compressed);
    const double error = RelativeError(compressed, train({}));
    BOOST_TEST((error > 1e-8 && error < 1e-3));
    BOOST_TEST((train(ShardedAndCompressed) == compressed));
}

// The critic's weights are frozen in the generator's step, and the generator's second layer belongs to both learners.
BOOST_AUTO_TEST_CASE(TrainersAlternateAndFollowEachOther)
{
    const auto train = [](const DataParallelOptions& options) {
        Internal::ResetRandomSeed(WorkerRank());
        const auto weights = [] { return Parameter({3, 3}, DataType::Double, UniformInitializer(0.5)); };
        const Parameters p{weights(), weights(), weights()};
        const Variable x = InputVariable({3}, DataType::Double);
        const Variable fake = Times(p[1], Dropout(Tanh(Times(p[0], x)), 0.3));
        const auto trainerOf = [&](const FunctionPtr& loss, const Parameters& own) {
            return CreateTrainer(
                loss, loss, {DataParallelDistributedLearner(AdamLearner(own, 0.05, 0.9, true, 0.99, 1e-3), options)});
        };
        const auto share = [&](size_t step) {
            const Numbers all = RandomNumbers(18, step);
            const std::span own = std::span(all).subspan(WorkerRank() * 18 / WorkerCount(), 18 / WorkerCount());
            return Feed{{x, BatchOf(x, {own.begin(), own.end()})}};
        };
        const TrainerPtr critic = trainerOf(SquaredError(Times(p[2], fake), x), {p[1], p[2]});
        critic->TrainMinibatch(share(0), false);

        // The generator's first step, which broadcasts its parameters, comes while the critic has gradients that are
        // not yet applied.
        const TrainerPtr generator = trainerOf(SquaredError(Tanh(Times(p[2], fake)), Negate(x)), {p[0], p[1]});
        for (size_t step = 1; step < 4; ++step)
        {
            critic->ComputeGradients(share(step));
            generator->TrainMinibatch(share(10 + step), false);
            critic->ParameterLearners()[0]->Update(6 / WorkerCount());
        }
        trainerOf(SquaredError(fake, x), {p[0]})->TrainMinibatch(share(20), false);
        return AllWeights(p);
    };
    const Numbers alone = OnWorkers(1, [&] { return train({}); });
    BOOST_TEST(RelativeError(OnWorkers(2, [&] { return train({}); }), alone) <= 1e-12);
    BOOST_TEST(RelativeError(OnWorkers(3, [&] { return train(Sharded); }), alone) <= 1e-12);
}

BOOST_AUTO_TEST_CASE(AProgramsOwnCommunicatorCarriesEverything)
{
    struct Counting final : DistributedCommunicator
    {
        using WorkerSet = std::unordered_set<DistributedWorkerDescriptor>;
        const WorkerSet& Workers() const override { return inner->Workers(); }
        const DistributedWorkerDescriptor& CurrentWorker() const override { return inner->CurrentWorker(); }
        void Barrier() override { inner->Barrier(); }
        void AggregateInPlace(const std::vector<NDArrayViewPtr>& values, const WorkerSet& workers) override
        {
            const size_t before = BytesSentByWorker();
            inner->AggregateInPlace(values, workers);
            bytes += BytesSentByWorker() - before;
        }

        DistributedCommunicatorPtr inner = InitializeDistributed();
        size_t bytes = 0;
    };
    for (const DataParallelOptions& options : {DataParallelOptions(), ShardedAndCompressed})
    {
        const auto train = [&](const DistributedCommunicatorPtr& communicator) {
            const auto learner = [&](const Parameters& p) {
                return DataParallelDistributedLearner(AdaGradLearner(p, 0.05), options, 0, communicator);
            };
            return Train(Model({.records = false, .dropout = 0.3, .seed = WorkerRank(), .learner = learner}, false), 0,
                         3);
        };
        const Numbers own = OnWorkers(3, [&] {
            const auto counting = std::make_shared<Counting>();
            const size_t before = BytesSentByWorker();
            Numbers weights = train(counting);
            BOOST_TEST(BytesSentByWorker() - before == counting->bytes);
            return weights;
        });
        BOOST_TEST((own == OnWorkers(3, [&] { return train(nullptr); })));
    }
}

BOOST_AUTO_TEST_CASE(AWaitForTheSampleCountsNamesItsStep)
{
    BOOST_TEST(Throws("in step 3, waiting for rank 1", [] {
        RunWorkers(2, [] {
            const Variable x = InputVariable({1}, DataType::Float);
            const Parameter weight({1}, 1.0F);
            const FunctionPtr loss = ElementTimes(weight, Dropout(x, 0.5));
            const TrainerPtr trainer = CreateTrainer(
                loss, loss, {DataParallelDistributedLearner(SGDLearner({weight}, 0.1), {.timeout = 0.5s})});
            for (size_t step = 1; step <= 3; ++step)
            {
                if (step == 3 && WorkerRank() == 1)
                    std::this_thread::sleep_for(1s);
                trainer->TrainMinibatch({{x, BatchOf(x, {1})}}, false);
            }
        });
    }));
}

BOOST_AUTO_TEST_CASE(ANonFiniteGradientIsReportedOnceWhereItArose)
{
    using Wrap = std::function<LearnerPtr(const LearnerPtr&)>;
    const auto with = [](const DataParallelOptions& options, size_t warmUp = 0) -> Wrap {
        return [=](const LearnerPtr& local) { return DataParallelDistributedLearner(local, options, warmUp); };
    };
    struct Case
    {
        size_t workers;
        size_t firstBadRank;
        Wrap wrap;
    };
    struct ByHand final : DistributedLearner
    {
        explicit ByHand(const LearnerPtr& local) : DistributedLearner(MPICommunicator(), local, 0) {}

        using DistributedLearner::Update;
        bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradients, MinibatchInfo& minibatch) override
        {
            m_communicator->AggregateInPlace({gradients.begin()->second}, m_communicator->Workers());
            return m_learner->Update(gradients, minibatch.numberOfSamples, false);
        }
    };
    const std::vector<Case> cases{
        {1, 0, std::identity()},
        {3, 2, [](const LearnerPtr& local) { return std::make_shared<ByHand>(local); }},
        {1, 0, with({})},
        {3, 1, with({})},
        {3, 0, with({}, 100)},
        {3, 2, with(ShardedAndCompressed)},
        {3, 1, with({.averaging = GradientAveraging::ByWorkers})},
        {3, 1,
         [](const LearnerPtr& local) {
             return CreateQuantizedDataParallelDistributedLearner(QuantizedMPICommunicator(true, true, 1), local, 0);
         }},
        {3, 1,
         [](const LearnerPtr& local) { return CreateBlockMomentumDistributedLearner(MPICommunicator(), local, 0, 6); }},
        {3, 1,
         [](const LearnerPtr& local) {
             return CreateQuantizedDataParallelDistributedLearner(QuantizedMPICommunicator(true, true, 1), local, 0);
         }},
        {3, 2,
         [](const LearnerPtr& local) {
             return CreateBlockMomentumDistributedLearner(MPICommunicator(), local, 0, 12);
         }},
    };
    for (const Case& test : cases)
    {
        const std::string output = ErrorOutputOf([&] {
            RunWorkers(test.workers, [&] {
                const Variable x = InputVariable({1}, DataType::Float);
                const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
                const Parameter sound({1}, 1.0F, device, L"sound");
                const Parameter culprit({1}, 1.0F, device, L"culprit");
                const FunctionPtr loss = Square(sound) + Square(ElementTimes(culprit, x));
                const TrainerPtr trainer = CreateTrainer(
                    loss, loss, {test.wrap(SGDLearner({sound}, 0.1)), test.wrap(SGDLearner({culprit}, 0.1))});
                for (size_t step = 1; step <= 8; ++step)
                {
                    const bool isBad = step == 3 && WorkerRank() >= test.firstBadRank;
                    BOOST_TEST(trainer->TrainMinibatch({{x, BatchOf(x, {isBad ? HUGE_VAL : 1})}}, false));
                }
                BOOST_TEST(!std::isfinite(NumbersOf(culprit.Value())[0]));
            });
        });
        BOOST_TEST_INFO_SCOPE(output);
        BOOST_REQUIRE(output.find("non-finite") != std::string::npos);
        BOOST_TEST(output.find("non-finite") == output.rfind("non-finite"));
        BOOST_TEST(output.find("culprit") != std::string::npos);
        BOOST_TEST(output.find("on rank " + std::to_string(test.firstBadRank) + " in step 3") != std::string::npos);
    }
}

BOOST_AUTO_TEST_SUITE_END()
