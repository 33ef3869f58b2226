// Checks that any number of ranks trains the same model. Each rank trains one model alone and another together with the
// other ranks, and compares the two.
#define BOOST_TEST_MODULE Reference
#include "EveryLearner.h"
#include "Model.h"

#include <boost/test/tree/traverse.hpp>
#include <boost/test/tree/visitor.hpp>

using namespace support;

namespace
{
using Train = std::function<void(Model& model, size_t ranks, size_t rank)>;

Numbers WeightsOf(const Model& model)
{
    Numbers weights;
    for (const Parameter& parameter : model.parameters)
        std::ranges::copy(NumbersOf(parameter.Value()), std::back_inserter(weights));
    return weights;
}

double ToleranceOf(DataType type)
{
    return type == DataType::Float ? 1e-5 : 1e-12;
}

void CheckSameTraining(const Model& together, const Model& alone)
{
    const double tolerance = ToleranceOf(alone.features.GetDataType());
    for (size_t learner = 0; learner < alone.recorders.size(); ++learner)
    {
        const RecordingLearner& actual = *together.recorders[learner];
        const RecordingLearner& expected = *alone.recorders[learner];
        BOOST_REQUIRE(!expected.steps.empty());
        BOOST_REQUIRE(actual.steps == expected.steps);
        for (size_t i = 0; i < expected.gradients.size(); ++i)
            BOOST_TEST(RelativeError(actual.gradients[i], expected.gradients[i]) <= tolerance);
    }
    for (size_t i = 0; i < alone.parameters.size(); ++i)
    {
        BOOST_TEST(RelativeError(NumbersOf(together.parameters[i].Value()), NumbersOf(alone.parameters[i].Value())) <=
                   tolerance);
        CheckSameOnAllRanks(NumbersOf(together.parameters[i].Value()));
    }
    for (size_t i = 0; i < alone.statistics.size(); ++i)
    {
        const Numbers running = NumbersOf(together.statistics[i].Value());
        BOOST_TEST(RelativeError(running, NumbersOf(alone.statistics[i].Value())) <= 10 * tolerance);
        CheckSameOnAllRanks(running);
    }
    BOOST_TEST(RelativeError(together.losses, alone.losses) <= tolerance);
    BOOST_TEST(RelativeError(together.errors, alone.errors) <= tolerance);
    BOOST_TEST(together.trainer->TotalNumberOfSamplesSeen() == alone.trainer->TotalNumberOfSamplesSeen());
}

// Compares in float and in double, with and without dropout. Every rank starts from different weights and seeds.
void Compare(const Train& train, Recipe recipe = {})
{
    for (const DataType type : {DataType::Float, DataType::Double})
        for (const double dropout : {0.0, 0.3})
        {
            BOOST_TEST_INFO_SCOPE(DataTypeName(type) << " with dropout " << dropout << " on rank " << WorkerRank());
            recipe.type = type;
            recipe.dropout = dropout;
            recipe.seed = 0;
            Model alone(recipe, false);
            train(alone, 1, 0);

            recipe.seed = WorkerRank();
            Model together(recipe, true);
            Model again(recipe, true);
            train(together, WorkerCount(), WorkerRank());
            train(again, WorkerCount(), WorkerRank());
            CheckSameTraining(together, alone);
            BOOST_TEST((WeightsOf(again) == WeightsOf(together)), "a rerun differs");
        }
}

// The sizes of the consecutive pieces of a minibatch. Piece i goes to rank i, and the last rank takes all remaining
// pieces.
using Pieces = std::vector<size_t>;

std::pair<size_t, size_t> ShareOf(const Pieces& pieces, size_t& next, size_t ranks, size_t rank)
{
    std::pair share(next, size_t{0});
    for (size_t i = 0; i < pieces.size(); next += pieces[i++])
    {
        const size_t owner = std::min(i, ranks - 1);
        share.first += owner < rank ? pieces[i] : 0;
        share.second += owner == rank ? pieces[i] : 0;
    }
    return share;
}

Train ByHand(const std::vector<Pieces>& cycle, size_t steps = 40)
{
    return [=](Model& model, size_t ranks, size_t rank) {
        for (size_t step = 0, next = 0; step < steps; ++step)
        {
            const auto [first, count] = ShareOf(cycle[step % cycle.size()], next, ranks, rank);
            BOOST_TEST(model.trainer->TrainMinibatch(model.Samples(first, count), step % 10 == 9 && rank == ranks - 1,
                                                     model.device));
            model.NoteStep();
        }
        BOOST_TEST(!model.trainer->TrainMinibatch(Feed(), false, model.device));
    };
}

const std::vector<StreamConfiguration> Streams{{L"x", Model::Pixels}, {L"y", Model::Classes}};

// Trains with the loop that the README shows, accumulating `accumulated` minibatches for each update.
Train FromFile(size_t samples, size_t minibatchSize, size_t accumulated = 1)
{
    return [=](Model& model, size_t ranks, size_t /*rank*/) {
        const TemporaryFile file(Model::AsCtf(samples));
        const auto source =
            CNTKTextFormatReader(file.Path(), Streams, {.randomize = true, .maxSweeps = 4, .distributed = ranks > 1});
        for (size_t step = 1, total = 0;; ++step)
        {
            auto batch = source->GetNextMinibatch(minibatchSize, model.device);
            if (batch.empty())
                break;
            auto& x = batch.at(source->StreamInfo(L"x"));
            model.trainer->ComputeGradients({{model.features, x}, {model.labels, batch.at(source->StreamInfo(L"y"))}},
                                            model.device);
            total += x.numberOfSamples;
            if (step % accumulated == 0)
                model.Update(std::exchange(total, 0));
        }
    };
}

const std::vector<Pieces> WithEmptyShares{{0, 3, 2}, {4, 0, 0}, {2, 0, 3}, {0, 0, 1}, {2, 2, 1}};

// Accumulates two minibatches for each update. A rank leaves out the calls of ComputeGradients that it has no samples
// for.
Train SkippingEmptyShares(size_t steps)
{
    return [=](Model& model, size_t ranks, size_t rank) {
        for (size_t step = 0, next = 0; step < steps; ++step)
        {
            size_t total = 0;
            const auto first = ShareOf(WithEmptyShares[(step + 1) % 5], next, ranks, rank);
            const auto second = ShareOf(WithEmptyShares[(2 * step + 1) % 5], next, ranks, rank);
            if (first.second + second.second != 0)
                model.trainer->ComputeGradients(model.Samples(first.first, total = first.second), model.device);
            if (second.second != 0)
                model.trainer->ComputeGradients(model.Samples(second.first, second.second), model.device);
            model.Update(total + second.second);
        }
    };
}

void AfterAWarmUp(Model& model, size_t ranks, size_t rank)
{
    ByHand({{2, 2, 2}}, 2)(model, 1, 0);
    ByHand(WithEmptyShares, 5)(model, ranks, rank);
}

// Puts every case of this program inside RunWorkers, so that it runs on the serial back end too.
struct OnEveryWorker : boost::unit_test::test_tree_visitor
{
    OnEveryWorker() { traverse_test_tree(boost::unit_test::framework::master_test_suite(), *this, true); }

    using test_tree_visitor::visit;
    void visit(const boost::unit_test::test_case& test) override
    {
        auto& body = const_cast<boost::function<void()>&>(test.p_test_func.get());
        body = [once = body] { RunWorkers(once); };
    }
};
} // namespace

BOOST_TEST_GLOBAL_CONFIGURATION(OnEveryWorker);

BOOST_AUTO_TEST_CASE(EvenShares)
{
    Compare(ByHand({{4, 4, 4}}));
}

BOOST_AUTO_TEST_CASE(UnevenShares)
{
    Compare(ByHand({{1, 5, 2}, {4, 1, 1}, {2, 3, 7}}));
}

BOOST_AUTO_TEST_CASE(AShareForEveryRank)
{
    Compare(ByHand({Pieces(WorkerCount(), 2)}, 3));
}

BOOST_AUTO_TEST_CASE(EmptyShares)
{
    Compare(ByHand(WithEmptyShares));
}

BOOST_AUTO_TEST_CASE(SeveralBuckets)
{
    Compare(ByHand(WithEmptyShares, 5),
            {.hidden = 8000, .learner = [](const auto& parameters) { return SGDLearner(parameters, 1e-4); }});
}

BOOST_AUTO_TEST_CASE(TwoLearnersAndAFrozenParameter)
{
    Compare(ByHand(WithEmptyShares), {.groups = {{3, 0}, {4, 2}}});
}

BOOST_AUTO_TEST_CASE(Adam)
{
    Compare(FromFile(50, 7),
            {.learner = [](const auto& parameters) { return AdamLearner(parameters, 0.02, 0.9, true, 0.999, 1e-4); }});
}

BOOST_AUTO_TEST_CASE(EachLearnerAndOption)
{
    for (const auto& [name, learner] : EveryLearner())
    {
        BOOST_TEST_INFO_SCOPE(name);
        Compare(ByHand(WithEmptyShares, 6), {.records = false, .learner = learner});
    }
}

BOOST_AUTO_TEST_CASE(EachLearnerResumesWithTheSameBits)
{
    const Train train = ByHand(WithEmptyShares, 4);
    for (const auto& [name, learner] : EveryLearner())
    {
        BOOST_TEST_INFO_SCOPE(name);
        const TemporaryFile file("", "model"); // Each rank has its own, and only rank 0's is used.
        Model unbroken({.records = false, .dropout = 0.3, .seed = WorkerRank(), .learner = learner}, true);
        Model resumed({.records = false, .dropout = 0.3, .seed = 5, .learner = learner}, true);
        train(unbroken, WorkerCount(), WorkerRank());
        unbroken.trainer->SaveCheckpoint(file.Path());
        train(unbroken, WorkerCount(), WorkerRank());
        const Numbers expected = WeightsOf(unbroken);
        for (Model* model : {&resumed, &unbroken})
        {
            model->trainer->RestoreFromCheckpoint(file.Path());
            train(*model, WorkerCount(), WorkerRank());
            BOOST_TEST((WeightsOf(*model) == expected));
        }
    }
}

BOOST_AUTO_TEST_CASE(EachRankResumesWithItsOwnRunningStatisticsAndTheModelHasRankZeros)
{
    const TemporaryFile file("", "model");
    const Variable x = InputVariable({2}, DataType::Float);
    const Parameter scale({2}, 1.0F);
    const Constant mean({2}, 0.0F, DeviceDescriptor::UseDefaultDevice(), L"mean");
    const FunctionPtr normalized =
        BatchNormalization(x, scale, Parameter({2}, 0.0F), mean, Constant({2}, 1.0F),
                           Constant::Scalar(0.0F, DeviceDescriptor::UseDefaultDevice()), false, 10);
    const TrainerPtr trainer = CreateTrainer(
        normalized, SquaredError(normalized, x),
        {DataParallelDistributedLearner(SGDLearner({scale}, 0.1), {.synchronizeBatchNormalization = false})});
    const auto step = [&](size_t seed) {
        trainer->TrainMinibatch({{x, BatchOf(x, RandomNumbers(8, seed + 10 * WorkerRank()))}}, false);
        return NumbersOf(mean.Value());
    };
    const Numbers saved = step(1);
    trainer->SaveCheckpoint(file.Path());
    const Numbers next = step(2);
    BOOST_TEST((next != saved));
    trainer->RestoreFromCheckpoint(file.Path());
    BOOST_TEST((NumbersOf(mean.Value()) == saved));
    BOOST_TEST((step(2) == next));
    if (WorkerRank() != 0)
        return;
    const std::vector<Constant> constants = Function::Load(file.Path())->Constants();
    BOOST_TEST((NumbersOf(std::ranges::find(constants, L"mean", &Variable::Name)->Value()) == saved));
}

BOOST_AUTO_TEST_CASE(ARestoreThatOneRankRefusesChangesNothingOnAny)
{
    const TemporaryFile file("", "model");
    Model saved({.records = false}, true);
    ByHand(WithEmptyShares, 3)(saved, WorkerCount(), WorkerRank());
    saved.trainer->SaveCheckpoint(file.Path());

    const Model other({.records = false, .hidden = WorkerRank() + 1 == WorkerCount() ? 8U : 7U}, true);
    const Numbers before = WeightsOf(other);
    BOOST_TEST(Throws("model cannot be restored", [&] { other.trainer->RestoreFromCheckpoint(file.Path()); }));
    BOOST_TEST(Throws("model-absent", [&] { other.trainer->RestoreFromCheckpoint(file.Path() + L"-absent"); }));
    BOOST_TEST((WeightsOf(other) == before));
    BOOST_TEST(other.trainer->TotalNumberOfSamplesSeen() == 0U);
}

BOOST_AUTO_TEST_CASE(RankZeroSavesAndTestsAlone)
{
    Model model({.records = false}, true);
    ByHand(WithEmptyShares, 3)(model, WorkerCount(), WorkerRank());
    if (WorkerRank() == 0)
    {
        const TemporaryFile file("", "model");
        model.trainer->EvaluationFunction()->Save(file.Path());
        const FunctionPtr loaded = Function::Load(file.Path());
        const Feed samples = model.Samples(0, 9);
        Feed renamed;
        for (const Variable& input : loaded->Arguments())
            renamed[input] = samples.at(input.Shape() == model.labels.Shape() ? model.labels : model.features);
        BOOST_TEST(CreateEvaluator(loaded)->TestMinibatch(renamed) == model.trainer->TestMinibatch(samples));
    }
    ByHand(WithEmptyShares, 1)(model, WorkerCount(), WorkerRank());
    CheckSameOnAllRanks(WeightsOf(model));
}

BOOST_AUTO_TEST_CASE(AWarmUpInWhichEveryRankHasTheWholeMinibatch)
{
    Compare(AfterAWarmUp, {.groups = {{3, 0}, {4, 2}}, .warmUp = 11});
}

BOOST_AUTO_TEST_CASE(AShuffledFile)
{
    Compare(FromFile(53, 5));
}

BOOST_AUTO_TEST_CASE(AMinibatchSmallerThanTheRankCount)
{
    Compare(FromFile(11, 1));
    Compare(FromFile(11, 2));
}

BOOST_AUTO_TEST_CASE(AScheduleBySweep)
{
    LearnerPtr latest;
    Compare(FromFile(13, 2), {.learner = [&](const auto& parameters) {
                return latest = SGDLearner(parameters,
                                           TrainingParameterPerSampleSchedule(Numbers{0.05, 0.02, 0.01, 0.001, 0.5}));
            }});
    BOOST_TEST(latest->TotalNumberOfSweepsSeen() == 4U);
    BOOST_TEST(latest->LearningRate() == 0.5);
}

BOOST_AUTO_TEST_CASE(CntksOwnSourceWithPlainValues)
{
    Compare([](Model& model, size_t ranks, size_t rank) {
        const TemporaryFile file(Model::AsCtf(9));
        for (int sweep = 0; sweep < 4; ++sweep)
        {
            const auto source = TextFormatMinibatchSource(file.Path(), Streams, MinibatchSource::FullDataSweep);
            for (;;)
            {
                const auto& batch = source->GetNextMinibatch(0, 2, ranks, rank, model.device);
                if (batch.empty())
                    break;
                const MinibatchData& x = batch.at(source->StreamInfo(L"x"));
                model.trainer->TrainMinibatch(
                    {{model.features, x.data}, {model.labels, batch.at(source->StreamInfo(L"y")).data}}, x.sweepEnd,
                    model.device);
                model.NoteStep();
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(AccumulationOverSeveralSourcesWhereEmptySharesSayNothing)
{
    for (const bool skipsEmptyShares : {false, true})
        Compare([=](Model& model, size_t ranks, size_t rank) {
            const TemporaryFile file(Model::AsCtf(9));
            for (size_t sweep = 0, step = 1, total = 0; sweep < 3; ++sweep)
            {
                const auto source = CNTKTextFormatReader(file.Path(), Streams, {.maxSweeps = 1});
                for (auto batch = source->GetNextMinibatch(0, 1, ranks, rank); !batch.empty();
                     batch = source->GetNextMinibatch(0, 1, ranks, rank))
                {
                    const MinibatchData& x = batch.at(source->StreamInfo(L"x"));
                    if (x.data || !skipsEmptyShares)
                        model.trainer->ComputeGradients(
                            {{model.features, x.data}, {model.labels, batch.at(source->StreamInfo(L"y")).data}});
                    total += x.numberOfSamples;
                    if (step++ % 4 == 0)
                        model.Update(std::exchange(total, 0));
                }
            }
        });
}

BOOST_AUTO_TEST_CASE(AccumulationFromAFile)
{
    Compare(FromFile(30, 2, 3));
}

BOOST_AUTO_TEST_CASE(AccumulationByHandWhereRanksSkipTheirLastEmptyShares)
{
    Compare(SkippingEmptyShares(20));
}

BOOST_AUTO_TEST_CASE(SynchronizedBatchNormalization)
{
    const Recipe recipe{.normalizes = true};
    Compare(ByHand(WithEmptyShares, 5), recipe);
    Compare(FromFile(3, 2), recipe);
    Compare(SkippingEmptyShares(4), recipe);
    Compare(AfterAWarmUp, {.groups = {{3, 0}, {4, 2, 1}}, .warmUp = 11, .normalizes = true});
}

BOOST_AUTO_TEST_CASE(AccumulationEqualsOneLargeMinibatch)
{
    const Recipe recipe{.type = DataType::Double, .dropout = 0.3};
    Model alone(recipe, false);
    Model together(recipe, true);
    FromFile(30, 12)(alone, 1, 0);
    FromFile(30, 4, 3)(together, WorkerCount(), WorkerRank());
    CheckSameTraining(together, alone);
}

BOOST_AUTO_TEST_CASE(AveragingByWorkersWeighsEachMeanTheSame)
{
    const Recipe recipe{.type = DataType::Double, .averaging = GradientAveraging::ByWorkers};
    for (const Pieces& pieces : {Pieces{1, 5, 2}, Pieces{0, 3, 1}})
    {
        std::vector<Numbers> means;
        size_t total = 0;
        for (size_t rank = 0; rank < WorkerCount(); ++rank)
        {
            total = 0;
            const auto [first, count] = ShareOf(pieces, total, WorkerCount(), rank);
            const Model alone(recipe, false);
            if (!alone.trainer->TrainMinibatch(alone.Samples(first, count), false, alone.device))
                continue;
            for (double& element : means.emplace_back(alone.recorders[0]->gradients[0]))
                element /= static_cast<double>(count);
        }
        Numbers expected(means[0].size());
        for (const Numbers& mean : means)
            for (size_t i = 0; i < mean.size(); ++i)
                expected[i] += mean[i] * static_cast<double>(total) / static_cast<double>(means.size());

        Model together(recipe, true);
        ByHand({pieces}, 1)(together, WorkerCount(), WorkerRank());
        BOOST_TEST(RelativeError(together.recorders[0]->gradients[0], expected) <= 1e-12);
        CheckSameOnAllRanks(NumbersOf(together.parameters[0].Value()));
    }
}

BOOST_AUTO_TEST_CASE(ADistributedLearnerWorksWithoutATrainer)
{
    const auto rank = static_cast<double>(WorkerRank());
    const auto ranks = static_cast<double>(WorkerCount());
    const Parameter weight({1}, 10 + rank);
    const DistributedLearnerPtr learner = CreateDataParallelDistributedLearner(
        MPICommunicator(), SGDLearner({weight}, TrainingParameterPerSampleSchedule(1.0)), 0);
    std::unordered_map<Parameter, NDArrayViewPtr> gradients{
        {weight, std::make_shared<NDArrayView>(rank + 1, NDShape{1})}};
    BOOST_TEST(learner->Update(gradients, 2, false));
    BOOST_TEST(weight.Value()->AsScalar<double>() == 10 - ranks * (ranks + 1) / 2);
    BOOST_TEST(learner->TotalNumberOfSamplesSeen() == 2 * WorkerCount());
}

BOOST_AUTO_TEST_CASE(ADistributedLearnerBroadcastsEvenIfItsTrainerIsBypassed)
{
    const Model model({.seed = WorkerRank()}, true);
    std::unordered_map<Parameter, NDArrayViewPtr> none;
    model.learners[0]->Update(none, 0, false);
    CheckSameOnAllRanks(NumbersOf(model.parameters[0].Value()));
}
