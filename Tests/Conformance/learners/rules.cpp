// The update rule of each built-in learner. A step prints the parameters w and b.
#include "learners/drive.h"

using namespace probe;

static void Momentums()
{
    LearnerCase("sgd_f64", [](auto& p) { return SGDLearner(p, PerSample(0.05)); });
    LearnerCase("momentum_f64",
                [](auto& p) { return MomentumSGDLearner(p, PerSample(0.05), MomentumSchedule(0.8), true); });
    LearnerCase("momentum_per_sample_classic",
                [](auto& p) { return MomentumSGDLearner(p, PerSample(0.05), PerSample(0.9), false); });
    LearnerCase("momentum_time_constant", [](auto& p) {
        return MomentumSGDLearner(p, PerSample(0.1), MomentumAsTimeConstantSchedule(12), true);
    });
    LearnerCase("momentum_zero", [](auto& p) {
        return MomentumSGDLearner(p, PerSample(0.05), MomentumAsTimeConstantSchedule(0.0), true);
    });
    LearnerCase("nesterov",
                [](auto& p) { return NesterovLearner(p, LearningRateSchedule(0.3), MomentumSchedule(0.8)); });
    LearnerCase("nesterov_classic_f64",
                [](auto& p) { return NesterovLearner(p, PerSample(0.02), MomentumSchedule(0.7), false); });
    LearnerCase("nesterov_per_minibatch_of_4", [](auto& p) {
        return NesterovLearner(p, LearningRateSchedule(0.3, 4), MomentumSchedule(0.6, 4), true);
    });
    Case("default_unit_gain", [] {
        Print("initially", DefaultUnitGainValue());
        SetDefaultUnitGainValue(false);
        const LearnerPtr learner = MomentumSGDLearner(TwoParameters(), PerSample(0.05), MomentumSchedule(0.5));
        SetDefaultUnitGainValue(true);
        Drive(learner, {2, 2});
    });
}

static void Adaptive()
{
    LearnerCase("adagrad", [](auto& p) { return AdaGradLearner(p, PerSample(0.05)); });
    LearnerCase("adagrad_without_multiplier", [](auto& p) { return AdaGradLearner(p, PerSample(0.1), false); });
    LearnerCase("adagrad_plain_rate_f64", [](auto& p) { return AdaGradLearner(p, LearningRateSchedule(0.2), true); });

    LearnerCase("adadelta", [](auto& p) { return AdaDeltaLearner(p, PerSample(100)); });
    LearnerCase("adadelta_f64", [](auto& p) { return AdaDeltaLearner(p, PerSample(1), 0.7, 0.01); });
    LearnerCase("adadelta_plain_rate", [](auto& p) { return AdaDeltaLearner(p, LearningRateSchedule(2), 0.9, 0.001); });

    const Sizes longer{4, 1, 6, 3, 2, 5, 4};
    LearnerCase(
        "rmsprop", [](auto& p) { return RMSPropLearner(p, PerSample(0.05), 0.9, 1.2, 0.7, 10, 0.001); }, longer);
    LearnerCase(
        "rmsprop_without_multiplier_f64",
        [](auto& p) { return RMSPropLearner(p, PerSample(2), 0.8, 1.5, 0.6, 10, 0.001, false); }, longer);
    LearnerCase(
        "rmsprop_at_its_bounds",
        [](auto& p) { return RMSPropLearner(p, LearningRateSchedule(8), 0.5, 3, 0.25, 0.03, 0.01, false); }, longer);
    LearnerCase(
        "rmsprop_small_gradients",
        [](auto& p) { return RMSPropLearner(p, PerSample(5), 0.9, 1.2, 0.7, 10, 0.001, false); }, {2, 2, 2}, 5e-4);

    const MomentumSchedule variance(0.9);
    LearnerCase("fsadagrad_f64", [](auto& p) { return FSAdaGradLearner(p, PerSample(0.05), MomentumSchedule(0.8)); });
    LearnerCase("fsadagrad_short_memory", [&](auto& p) {
        return FSAdaGradLearner(p, LearningRateSchedule(0.2), MomentumSchedule(0.6), false, variance);
    });
    LearnerCase("fsadagrad_per_sample",
                [](auto& p) { return FSAdaGradLearner(p, PerSample(0.05), PerSample(0.9), true, PerSample(0.95)); });
    LearnerCase("fsadagrad_without_momentum",
                [&](auto& p) { return FSAdaGradLearner(p, PerSample(0.05), MomentumSchedule(0), true, variance); });
    LearnerCase(
        "fsadagrad_small_gradients",
        [&](auto& p) { return FSAdaGradLearner(p, PerSample(0.5), MomentumSchedule(0.5), true, variance); }, {2, 2, 2},
        0.1);

    LearnerCase("adam_f64", [](auto& p) { return AdamLearner(p, PerSample(0.05), MomentumSchedule(0.9)); });
    LearnerCase("adam", [](auto& p) {
        return AdamLearner(p, PerSample(0.05), MomentumSchedule(0.9), true, MomentumSchedule(0.99));
    });
    LearnerCase("adam_plain_rate", [&](auto& p) {
        return AdamLearner(p, LearningRateSchedule(0.2), MomentumSchedule(0.8), true, variance);
    });
    LearnerCase("adam_classic",
                [&](auto& p) { return AdamLearner(p, PerSample(0.02), MomentumSchedule(0.7), false, variance); });
    LearnerCase("adam_per_sample",
                [](auto& p) { return AdamLearner(p, PerSample(0.05), PerSample(0.9), true, PerSample(0.97)); });
    LearnerCase("adam_per_minibatch_of_4", [](auto& p) {
        return AdamLearner(p, LearningRateSchedule(0.2, 4), MomentumSchedule(0.8, 4), true, MomentumSchedule(0.95, 4));
    });
    LearnerCase("adam_large_epsilon",
                [&](auto& p) { return AdamLearner(p, PerSample(0.1), MomentumSchedule(0.8), true, variance, 0.5); });
    LearnerCase("adamax", [&](auto& p) {
        return AdamLearner(p, PerSample(0.05), MomentumSchedule(0.8), true, variance, 1e-8, true);
    });
    LearnerCase("adamax_per_sample_f64", [](auto& p) {
        return AdamLearner(p, LearningRateSchedule(0.3), PerSample(0.9), false, PerSample(0.8), 0.25, true);
    });
}

static void State(const std::string& name, const MakeLearner& make)
{
    Case(name + "_reset", [&] {
        const LearnerPtr learner = make(TwoParameters());
        Update(learner, 0, 3);
        Update(learner, 1, 2);
        learner->ResetSmoothedGradients();
        Drive(learner, {4, 2, 3}, 2);
    });
    // A second learner, with parameters of its own, takes over the first one's state.
    Case(name + "_restored", [&] {
        const LearnerPtr first = make(TwoParameters()), second = make(TwoParameters());
        for (size_t step = 0; step < 3; ++step)
            Update(first, step, 2 + step, step == 1);
        second->RestoreFromCheckpoint(first->CreateCheckpoint());
        Print("seen", second->TotalNumberOfSamplesSeen(), second->TotalNumberOfMinibatchesSeen(),
              second->TotalNumberOfSweepsSeen());
        Drive(second, {4, 2}, 3);
    });
}

static void Refusals()
{
    Case("bad_learners", [] {
        const Parameters p = TwoParameters();
        PrintRefusal("no_parameters", [] { SGDLearner({}, PerSample(0.1)); });
        PrintRefusal("duplicate", [&] { SGDLearner({p[0], p[0]}, PerSample(0.1)); });
        PrintRefusal("adam_epsilon",
                     [&] { AdamLearner(p, PerSample(0.1), MomentumSchedule(0.9), true, MomentumSchedule(0.9), -1); });
        PrintRefusal("rmsprop_gamma", [&] { RMSPropLearner(p, PerSample(0.1), 1, 1.2, 0.7, 10, 0.1); });
        PrintRefusal("rmsprop_increase", [&] { RMSPropLearner(p, PerSample(0.1), 0.9, 1, 0.7, 10, 0.1); });
        PrintRefusal("rmsprop_bounds", [&] { RMSPropLearner(p, PerSample(0.1), 0.9, 1.2, 0.7, 0.1, 10); });
        PrintRefusal("no_samples", [&] { Update(SGDLearner(p, PerSample(0.1)), 0, 0); });
        PrintRefusal("foreign_checkpoint", [&] { SGDLearner(p, PerSample(0.1))->RestoreFromCheckpoint(Dictionary()); });
        PrintRefusal("checkpoint_of_other_shapes", [&] {
            const Dictionary state =
                MomentumSGDLearner({p[0]}, PerSample(0.1), MomentumSchedule(0.9))->CreateCheckpoint();
            MomentumSGDLearner({p[1]}, PerSample(0.1), MomentumSchedule(0.9))->RestoreFromCheckpoint(state);
        });
    });
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    Momentums();
    Adaptive();
    State("momentum", [](auto& p) { return MomentumSGDLearner(p, PerSample(0.05), MomentumSchedule(0.8)); });
    State("adagrad", [](auto& p) { return AdaGradLearner(p, PerSample(0.1), false); });
    State("adadelta", [](auto& p) { return AdaDeltaLearner(p, PerSample(1), 0.8, 0.01); });
    State("rmsprop", [](auto& p) { return RMSPropLearner(p, PerSample(2), 0.8, 1.5, 0.6, 10, 0.001, false); });
    State("fsadagrad", [](auto& p) {
        return FSAdaGradLearner(p, PerSample(0.05), MomentumSchedule(0.8), true, MomentumSchedule(0.9));
    });
    State("adam",
          [](auto& p) { return AdamLearner(p, PerSample(0.05), MomentumSchedule(0.8), true, MomentumSchedule(0.9)); });
    Refusals();
}
