// ranks: 1 2 3
// Whatever a trainer's graph computes across the samples of a minibatch, it computes across those of all ranks.
#include "distributed/agree.h"

using namespace probe;

static void Train(const Classifier& model, const FunctionPtr& loss)
{
    const LearnerPtr learner = DataParallel(SGDLearner(model.parameters, TrainingParameterPerSampleSchedule(0.1)));
    TrainShares(model, CreateTrainer(model.scores, loss, model.error, {learner}), {{2, 3, 1}, {1, 1, 4}, {3, 0, 2}});
    Print("ranks_agree", RanksAgree(model.parameters));
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    JoinRanks();

    Case("mean_loss", [] {
        const Classifier model;
        Train(model, ReduceMean(model.loss, Axis::AllAxes()));
    });
    Case("regularizer_counts_once", [] {
        const Classifier model;
        const FunctionPtr penalty = ReduceSum(Square(model.parameters[0]), Axis::AllStaticAxes());
        Train(model, Plus(ReduceSum(model.loss, Axis::AllAxes()), ElementTimes(Const({}, {0.25}), penalty)));
    });
    Case("root_of_a_sum_f64", [] {
        const Classifier model;
        Train(model, Sqrt(ReduceSum(model.loss, Axis::AllAxes())));
    });
    Case("batch_norm", [] {
        Classifier model;
        model.parameters = {Param("w", {3, 3}), Param("scale", {3}, {0.5, 1.5}), Param("bias", {3})};
        const std::vector<Parameter>& p = model.parameters;
        const Constant mean = Const({3}, Numbers(3)), variance = Const({3}, Numbers(3)), count = Const({}, {0});
        model.scores = BatchNormalization(Times(p[0], model.features), p[1], p[2], mean, variance, count, false, 20, 0,
                                          1e-5, false);
        model.error = ClassificationError(model.scores, model.labels);
        Train(model, CrossEntropyWithSoftmax(model.scores, model.labels));
        Print("mean", Read(mean.Value()));
        Print("count", Read(count.Value()));
    });

    DistributedCommunicator::Finalize();
}
