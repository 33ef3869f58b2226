// ranks: 1
// The quantized and the block-momentum learner with nobody to talk to.
#include "distributed/agree.h"

using namespace probe;

static const std::vector<Pieces> steps{{3}, {3}, {2}, {5}};

static LearnerPtr Momentum(const Classifier& model)
{
    return MomentumSGDLearner(model.parameters, TrainingParameterPerSampleSchedule(0.08), MomentumSchedule(0.6), true);
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    JoinRanks();

    Case("nothing_is_quantized", [] {
        const Classifier model;
        TrainShares(model,
                    model.TrainerWith({CreateQuantizedDataParallelDistributedLearner(
                        QuantizedMPICommunicator(true, true, 1), Momentum(model), 0)}),
                    steps);
    });
    Case("blocks_only_reset_the_momentum", [] {
        const Classifier model;
        TrainShares(
            model, model.TrainerWith({CreateBlockMomentumDistributedLearner(MPICommunicator(), Momentum(model), 0, 6)}),
            steps);
    });
    Case("blocks_with_time_constant", [] {
        const Classifier model;
        TrainShares(
            model,
            model.TrainerWith({CreateBlockMomentumDistributedLearner(MPICommunicator(), Momentum(model), 0, 6, 10.0)}),
            steps);
    });

    DistributedCommunicator::Finalize();
}
