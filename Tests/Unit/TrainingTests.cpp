// Learners and trainers in one process.
#include "Support.h"

using namespace support;

namespace
{
// The weight after a step with each gradient, for minibatches of 4 samples.
double Descend(const std::function<LearnerPtr(const Parameter&)>& makeLearner, const Numbers& gradients)
{
    const Parameter weight({1}, 1.0);
    const LearnerPtr learner = makeLearner(weight);
    for (const double gradient : gradients)
    {
        std::unordered_map<Parameter, NDArrayViewPtr> map{{weight, ViewOf(DataType::Double, {1}, {gradient})}};
        BOOST_TEST(learner->Update(map, 4, false));
    }
    return weight.Value()->AsScalar<double>();
}

struct Noisy
{
    Variable x = InputVariable({32}, DataType::Double);
    Parameter weights{{32}, 1.0};
    FunctionPtr dropped = Dropout(x, 0.5, 1);
    FunctionPtr loss = SquaredError(dropped, weights);
    LearnerPtr learner = SGDLearner({weights}, 0.01);
    TrainerPtr trainer = CreateTrainer(dropped, loss, {learner});

    Numbers MaskFor(const ValuePtr& minibatch) const
    {
        Feed fetched{{dropped, nullptr}};
        trainer->TrainMinibatch({{x, minibatch}}, false, fetched, Cpu);
        return NumbersOf(fetched.at(dropped)->Data());
    }
};
} // namespace

BOOST_AUTO_TEST_SUITE(TrainingTests)

BOOST_AUTO_TEST_CASE(AdamFollowsCntksFormula, *boost::unit_test::tolerance(1e-12))
{
    const auto adam = [](bool adamax) {
        return [=](const Parameter& weight) {
            return AdamLearner({weight}, TrainingParameterPerSampleSchedule(0.1), 0.9, true, 0.99, 0.5, adamax);
        };
    };
    // The means are 0.2 and 0.08, and epsilon is added before the bias correction.
    const double first = 0.1 * std::sqrt(0.01) / 0.1 * 0.2 / (std::sqrt(0.04) + 0.5);
    const double second = 0.1 * std::sqrt(0.0199) / 0.19 * 0.08 / (std::sqrt(0.0496) + 0.5);
    BOOST_TEST(Descend(adam(false), {2, -1}) == 1 - first - second);
    BOOST_TEST(Descend(adam(true), {2, -1}) == 1 - 0.2 / 2.5 - 0.1 / 0.19 * 0.08 / (1.98 + 0.5));
}

BOOST_AUTO_TEST_CASE(CompatibleModeGivesTheRuleTheMeanGradient, *boost::unit_test::tolerance(1e-12))
{
    const auto compatible = [](const Parameter& weight) {
        LearnerPtr learner = AdamLearner({weight}, 0.1, 0.0, true, 0.0, 0.5);
        learner->SetMinibatchSize(Learner::IgnoredMinibatchSize);
        return learner;
    };
    BOOST_TEST(Descend(compatible, {2}) == 1 - 0.1 * 0.5 / (0.5 + 0.5));
}

BOOST_AUTO_TEST_CASE(AResetScheduleStartsNow)
{
    const Noisy model;
    const ValuePtr three = BatchOf(model.x, Numbers(96, 1));
    model.MaskFor(three);
    model.learner->ResetLearningRate(LearningRateSchedule(Numbers{0.5, 0.25}, 3));
    BOOST_TEST(model.learner->LearningRate() == 0.5);
    model.MaskFor(three);
    BOOST_TEST(model.learner->LearningRate() == 0.25);
}

BOOST_AUTO_TEST_CASE(ASamplesMaskDependsOnlyOnItsPosition)
{
    const Noisy whole;
    const Noisy split;
    Numbers joined = split.MaskFor(BatchOf(split.x, Numbers(32, 1)));
    std::ranges::copy(split.MaskFor(BatchOf(split.x, Numbers(64, 1))), std::back_inserter(joined));
    BOOST_TEST((joined == whole.MaskFor(BatchOf(whole.x, Numbers(96, 1)))));
}

BOOST_AUTO_TEST_CASE(ANewSourceForEachSweepStillGetsNewMasks)
{
    std::string line = "|x";
    for (int i = 0; i < 32; ++i)
        line += " 1";
    const TemporaryFile file(line);
    const Noisy read;
    const Noisy handFed;
    for (int sweep = 0; sweep < 3; ++sweep)
    {
        const MinibatchSourcePtr source = CNTKTextFormatReader(file.Path(), {{L"x", 32}});
        const Numbers mask = read.MaskFor(source->GetNextMinibatch(2, Cpu).begin()->second.data);
        BOOST_TEST((mask == handFed.MaskFor(BatchOf(handFed.x, Numbers(64, 1)))));
    }
}

BOOST_AUTO_TEST_CASE(TheTwoHalvesOfAStepGiveTheBitsOfTrainMinibatch)
{
    const Noisy together;
    const Noisy apart;
    for (size_t step = 1; step < 5; ++step)
    {
        const Numbers samples = RandomNumbers(32 * step, step);
        together.trainer->TrainMinibatch({{together.x, BatchOf(together.x, samples)}}, false, Cpu);
        apart.trainer->ComputeGradients({{apart.x, BatchOf(apart.x, samples)}}, Cpu);
        BOOST_TEST(apart.learner->Update(step));
        BOOST_TEST(apart.trainer->PreviousMinibatchLossAverage() == together.trainer->PreviousMinibatchLossAverage());
    }
    BOOST_TEST((NumbersOf(apart.weights.Value()) == NumbersOf(together.weights.Value())));
}

BOOST_AUTO_TEST_CASE(AParameterUpdatesTheBufferThatItWasMadeFrom)
{
    std::vector<double> buffer{3};
    const Parameter weight(std::make_shared<NDArrayView>(NDShape{1}, buffer));
    const Variable x = InputVariable({1}, DataType::Double);
    CreateTrainer(nullptr, SquaredError(weight, x), {SGDLearner({weight}, 0.25)})
        ->TrainMinibatch({{x, BatchOf(x, {1})}}, false, Cpu);
    BOOST_TEST(buffer[0] == 2);
}

BOOST_AUTO_TEST_SUITE_END()
