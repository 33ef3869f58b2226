// On one host, the ranks divide a built-in learner's update and state among themselves in shared memory. These tests
// check that a program cannot tell the difference.
#include "EveryLearner.h"
#include "Model.h"

using namespace support;

namespace
{
// Two copies of one model. m_shared uses the shared update. m_whole wraps its learner in a user-defined one, which gets
// the complete sums, so every rank updates all of its weights.
class Twins
{
public:
    explicit Twins(const MakeLearner& make, DataType type = DataType::Float, size_t hidden = 101)
        : m_shared({.type = type, .records = false, .hidden = hidden, .learner = Keeping(make, m_locals[0])}, true),
          m_whole({.type = type, .hidden = hidden, .learner = Keeping(make, m_locals[1])}, true)
    {
    }

    void Train(size_t steps)
    {
        for (const size_t end = m_step + steps; m_step < end; ++m_step)
            for (const Model* model : {&m_shared, &m_whole})
                model->trainer->TrainMinibatch(model->Samples(7 * m_step + WorkerRank(), (m_step + WorkerRank()) % 3),
                                               false, model->device);
        for (size_t i = 0; i < m_shared.parameters.size(); ++i)
            BOOST_TEST((NumbersOf(m_shared.parameters[i].Value()) == NumbersOf(m_whole.parameters[i].Value())));
    }

    // The ranks read their learners' state one at a time, which shows that reading it is not a collective call.
    void CompareStates() const
    {
        for (size_t rank = 0; rank < WorkerCount(); ++rank)
        {
            if (rank == WorkerRank())
                BOOST_TEST((m_locals[0]->CreateCheckpoint()[L"smoothed_gradients"] ==
                            m_locals[1]->CreateCheckpoint()[L"smoothed_gradients"]));
            InitializeDistributed()->Barrier();
        }
    }

    const std::array<LearnerPtr, 2>& Locals() const { return m_locals; }

private:
    static MakeLearner Keeping(const MakeLearner& make, LearnerPtr& kept)
    {
        return [&](const std::vector<Parameter>& parameters) { return kept = make(parameters); };
    }

    std::array<LearnerPtr, 2> m_locals;
    Model m_shared;
    Model m_whole;
    size_t m_step = 0;
};
} // namespace

BOOST_AUTO_TEST_CASE(ASharedUpdateHasTheBitsOfAWholeOne)
{
    std::map<std::string, MakeLearner> learners = EveryLearner();
    learners["SGD"] = [](const std::vector<Parameter>& p) { return SGDLearner(p, 0.1); };
    learners["AdaGrad without a mean"] = [](const std::vector<Parameter>& p) { return AdaGradLearner(p, 0.05, false); };
    learners.erase("SGD with noise"); // A learner that is wrapped in a user-defined one does not get rank 0's seed.
    for (const auto& [name, learner] : learners)
    {
        BOOST_TEST_INFO_SCOPE(name);
        Twins twins(learner, name.size() % 2 == 0 ? DataType::Float : DataType::Double);
        twins.Train(4);
        twins.CompareStates();
    }
    Twins(learners.at("Adam"), DataType::Float, 8001).Train(3); // Large enough for several buckets.
}

BOOST_AUTO_TEST_CASE(EachRankMayUseASharedStateByItself)
{
    Twins twins(EveryLearner().at("Adam"));
    twins.Train(3);
    std::vector<Dictionary> saved;
    saved.reserve(2);
    for (const LearnerPtr& local : twins.Locals())
        saved.push_back(local->CreateCheckpoint());

    // The last rank must still read the old state after the other ranks have cleared theirs.
    for (const bool isLast : {false, true})
    {
        if (isLast == (WorkerRank() + 1 == WorkerCount()))
            for (size_t i = 0; i < saved.size(); ++i)
            {
                BOOST_TEST((twins.Locals().at(i)->CreateCheckpoint() == saved[i]));
                twins.Locals().at(i)->ResetSmoothedGradients();
            }
        InitializeDistributed()->Barrier();
    }
    twins.Train(2);

    for (size_t i = 0; i < saved.size(); ++i)
        twins.Locals().at(i)->RestoreFromCheckpoint(saved[i]);
    twins.Train(2);

    for (const LearnerPtr& local : twins.Locals())
    {
        std::unordered_map<Parameter, NDArrayViewPtr> gradients;
        for (const Parameter& parameter : local->Parameters())
            gradients[parameter] = parameter.Value()->DeepClone();
        local->Update(gradients, 1, false);
    }
    twins.Train(2);

    for (const double rate : {0.0, 0.01})
    {
        for (const LearnerPtr& local : twins.Locals())
            local->ResetLearningRate(rate);
        twins.Train(2);
    }
    twins.CompareStates();
}

BOOST_AUTO_TEST_CASE(ParametersWithOneStorageGetBothUpdates)
{
    const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    for (const bool shards : {false, true})
    {
        const auto storage = std::make_shared<NDArrayView>(0.0F, NDShape{64}, device);
        const Parameter first(storage);
        const Parameter second(storage);
        const Variable x = InputVariable({64}, DataType::Float, {Axis::DefaultBatchAxis()});
        const FunctionPtr loss = ReduceSum(ElementTimes(first + second + second, x), Axis(0));
        const LearnerPtr learner = SGDLearner({first, second}, TrainingParameterPerSampleSchedule(1.0));
        CreateTrainer(loss, loss, {DataParallelDistributedLearner(learner, {.shardUpdate = shards})})
            ->TrainMinibatch({{x, BatchOf(x, Numbers(64, 1))}}, false, device);
        BOOST_TEST(NumbersOf(storage) == Numbers(64, -3.0 * static_cast<double>(WorkerCount())));
    }
}

// The new weights are sent through the gradient buffers. The next step must not mistake them for the gradient of a
// parameter that gets none.
BOOST_AUTO_TEST_CASE(AParameterWithoutAGradientStays)
{
    const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    const Parameter moving({64}, 1.0F, device);
    const Parameter stopped({640}, 2.0F, device);
    const Variable x = InputVariable({64}, DataType::Float, {Axis::DefaultBatchAxis()});
    const FunctionPtr loss = ReduceSum(ElementTimes(moving, x), Axis(0)) + ReduceSum(StopGradient(stopped), Axis(0));
    const TrainerPtr trainer =
        CreateTrainer(loss, loss, {DataParallelDistributedLearner(SGDLearner({moving, stopped}, 1.0))});
    for (size_t step = 0; step < 3; ++step)
        trainer->TrainMinibatch({{x, BatchOf(x, Numbers(64, 1))}}, false, device);
    BOOST_TEST(NumbersOf(stopped.Value()) == Numbers(640, 2));
}

// The trainer's last learner has no peers, so the trainer itself has nothing to synchronize at its first step.
BOOST_AUTO_TEST_CASE(ALearnerOfOneRankMayFollowOneOfAllRanks)
{
    const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    const Parameter common({64}, 0.0F, device);
    const Parameter own({64}, 0.0F, device);
    const Variable x = InputVariable({64}, DataType::Float, {Axis::DefaultBatchAxis()});
    const FunctionPtr loss = ReduceSum(ElementTimes(common + own, x), Axis(0));
    const DistributedCommunicatorPtr all = InitializeDistributed();
    const LearningRateSchedule rate = TrainingParameterPerSampleSchedule(1.0);
    const std::vector<LearnerPtr> learners{
        CreateDataParallelDistributedLearner(all, SGDLearner({common}, rate), 0),
        CreateDataParallelDistributedLearner(all->SubGroup({all->CurrentWorker()}), SGDLearner({own}, rate), 0)};
    CreateTrainer(loss, loss, learners)->TrainMinibatch({{x, BatchOf(x, Numbers(64, 1))}}, false, device);
    BOOST_TEST(NumbersOf(common.Value()) == Numbers(64, -static_cast<double>(WorkerCount())));
    BOOST_TEST(NumbersOf(own.Value()) == Numbers(64, -1));
}

BOOST_AUTO_TEST_CASE(AnUpdateThatLacksAGradientIsNotCounted)
{
    const Parameter weights({4}, 0.0F, DeviceDescriptor::UseDefaultDevice());
    const DistributedLearnerPtr learner = DataParallelDistributedLearner(SGDLearner({weights}, 1.0));
    std::unordered_map<Parameter, NDArrayViewPtr> none;
    BOOST_TEST(Throws("no gradient was given", [&] { learner->Update(none, 3, true); }));
    BOOST_TEST(learner->TotalNumberOfSamplesSeen() == 0U);
    BOOST_TEST(learner->TotalNumberOfMinibatchesSeen() == 0U);
    BOOST_TEST(learner->TotalNumberOfSweepsSeen() == 0U);
}
