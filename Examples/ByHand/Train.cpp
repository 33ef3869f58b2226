// Data-parallel training written by hand with a communicator. The result is compared with the built-in learner's.
//
//     lockstep run workers=3 -- by-hand
#include <CNTKLibrary.h>

#include <cmath>
#include <iostream>

using namespace cntk;

namespace
{
using Feed = std::unordered_map<Variable, ValuePtr>;

constexpr size_t Steps = 50;
constexpr size_t MinibatchSize = 32;

// Every worker gets the same initial weights, because the seeds are the same. The built-in learner would instead
// broadcast the weights of rank 0.
struct Network
{
    Variable x = InputVariable({2}, DataType::Double, {Axis::DefaultBatchAxis()});
    Variable y = InputVariable({1}, DataType::Double, {Axis::DefaultBatchAxis()});
    std::vector<Parameter> parameters{Parameter({16, 2}, DataType::Double, UniformInitializer(1, 1)),
                                      Parameter({16}, DataType::Double, UniformInitializer(1, 2)),
                                      Parameter({1, 16}, DataType::Double, UniformInitializer(0.1, 3))};
    FunctionPtr loss = SquaredError(Times(parameters[2], Tanh(Times(parameters[0], x) + parameters[1])), y);
    LearnerPtr learner = MomentumSGDLearner(parameters, LearningRateSchedule(0.05), MomentumSchedule(0.9));

    // Returns this worker's share of a minibatch. The share may be empty if there are more workers than samples.
    Feed Share(size_t step) const
    {
        std::vector<double> points;
        std::vector<double> heights;
        for (size_t i = WorkerRank(); i < MinibatchSize; i += WorkerCount())
        {
            const auto sample = static_cast<double>(step * MinibatchSize + i);
            points.insert(points.end(), {std::sin(sample), std::cos(3 * sample)});
            heights.push_back(std::sin(sample) * std::cos(3 * sample));
        }
        if (heights.empty())
            return {};
        const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
        return {{x, Value::CreateBatch(x.Shape(), points, device)},
                {y, Value::CreateBatch(y.Shape(), heights, device)}};
    }
};

void TrainByHand(const Network& network)
{
    const DistributedCommunicatorPtr communicator = InitializeDistributed();
    for (size_t step = 0; step < Steps; ++step)
    {
        // A worker without samples contributes zeros: it must still take part in the sum.
        Feed own;
        for (const Parameter& parameter : network.parameters)
            own[parameter] = std::make_shared<Value>(std::make_shared<NDArrayView>(0.0, parameter.Shape()));
        if (const Feed share = network.Share(step); !share.empty())
            network.loss->Gradients(share, own);

        std::unordered_map<Parameter, NDArrayViewPtr> gradients;
        // Every worker must list its gradients in the same order, which a hash table does not guarantee.
        std::vector<NDArrayViewPtr> inOrder;
        inOrder.reserve(network.parameters.size());
        for (const Parameter& parameter : network.parameters)
            inOrder.push_back(gradients[parameter] = own.at(parameter)->Data());
        communicator->AggregateInPlace(inOrder, communicator->Workers());
        network.learner->Update(gradients, MinibatchSize, false);
    }
}

double TrainWithTheBuiltInLearner(const Network& network)
{
    const TrainerPtr trainer =
        CreateTrainer(network.loss, network.loss, {DataParallelDistributedLearner(network.learner)});
    for (size_t step = 0; step < Steps; ++step)
        trainer->TrainMinibatch(network.Share(step), false);
    return trainer->PreviousMinibatchLossAverage();
}

void Compare()
{
    const Network byHand;
    const Network builtIn;
    TrainByHand(byHand);
    const double loss = TrainWithTheBuiltInLearner(builtIn);
    for (size_t i = 0; i < byHand.parameters.size(); ++i)
        if (!Internal::AreEqual(*byHand.parameters[i].Value(), *builtIn.parameters[i].Value(), 0, 1e-12))
            throw std::runtime_error("the two models differ");
    if (WorkerRank() == 0)
        std::cout << "the same weights on " << WorkerCount() << " workers, with a loss of " << loss << "\n";
}
} // namespace

int main()
{
    try
    {
        RunWorkers(Compare);
    }
    catch (const std::exception& error)
    {
        std::cerr << error.what() << "\n";
        return 1;
    }
}
