// Schedules, alone and as a learner follows them.
#include "learners/drive.h"

using namespace probe;

using Spans = std::vector<std::pair<size_t, double>>;

template <class T>
static void Show(const TrainingParameterSchedule<T>& schedule, const Sizes& counts)
{
    std::vector<T> values;
    for (size_t count : counts)
        values.push_back(schedule[count]);
    Print("values", values);
    Print("properties", schedule.IsSweepBased(), schedule.GetMinibatchSize());
}

static void Lookup()
{
    Case("constant", [] { Show(LearningRateSchedule(0.5), {0, 1000000}); });
    Case("constant_per_sample", [] { Show(PerSample(0.5), {0, 7}); });
    Case("list_by_sweep", [] { Show(LearningRateSchedule(Numbers{3, 2, 1}), {0, 1, 2, 3, 100}); });
    Case("list_by_epoch", [] { Show(LearningRateSchedule(Numbers{3, 2, 1}, 10, 32), {0, 9, 10, 19, 20, 30}); });
    Case("spans", [] {
        Show(TrainingParameterPerSampleSchedule(Spans{{2, 0.5}, {3, 0.25}, {1, 0.125}}, 10), {0, 19, 20, 49, 50, 1000});
    });
    Case("spans_by_sweep", [] { Show(LearningRateSchedule(Spans{{2, 0.5}, {0, 0.25}}), {0, 1, 2, 9}); });
    Case("minibatch_sizes", [] { Show(MinibatchSizeSchedule(Sizes{2, 8, 32}, 100), {0, 99, 100, 200, 300}); });
    Case("time_constant_f64", [] {
        Print("momentum", MomentumFromTimeConstant(10), MomentumFromTimeConstant(0), DefaultVarianceMomentum[0]);
        Show(MomentumAsTimeConstantSchedule(10), {0});
    });
    Case("time_constant_list", [] { Show(MomentumAsTimeConstantSchedule(Numbers{0, 5, 50}, 4), {3, 4, 8}); });
    Case("time_constant_spans", [] { Show(MomentumAsTimeConstantSchedule(Spans{{2, 5}, {1, 50}}), {1, 2}); });
    Case("time_constant_of_schedule",
         [] { Show(MomentumAsTimeConstantSchedule(TrainingParameterPerSampleSchedule(Numbers{5, 50}, 3)), {2, 3}); });
    Case("transformed", [] {
        LearningRateSchedule schedule(Numbers{4, 2}, 5);
        schedule.Transform([](const double& value) { return value / 8; }).SetMinibatchSize(16);
        Show(schedule, {4, 5});
    });
    Case("serialized", [] {
        LearningRateSchedule schedule(Spans{{2, 0.5}, {3, 0.25}}, 10, 4),
            copy = LearningRateSchedule::Deserialize(schedule.Serialize());
        Print("equal", copy == schedule, copy == LearningRateSchedule(Spans{{2, 0.5}, {3, 0.25}}, 10, 8));
        Show(copy, {19, 20});
    });
    Case("bad_schedules", [] {
        PrintRefusal("empty", [] { LearningRateSchedule(Numbers{}, 10); });
        PrintRefusal("empty_span", [] { LearningRateSchedule(Spans{{0, 0.5}, {1, 0.25}}, 10); });
    });
}

// A step prints: the rate before it | whether it updated | samples, minibatches and sweeps seen | the parameter.
static void Step(const LearnerPtr& learner, size_t step, size_t size, bool sweepEnd = false)
{
    const double rate = learner->LearningRate();
    const bool updated = Update(learner, step, size, sweepEnd);
    Print("step" + Text(step), rate, "|", updated, "|", learner->TotalNumberOfSamplesSeen(),
          learner->TotalNumberOfMinibatchesSeen(), learner->TotalNumberOfSweepsSeen(), "|", learner->Parameters());
}

// Every second minibatch ends a sweep.
static void Follow(const LearnerPtr& learner, const Sizes& sizes, size_t first = 0)
{
    for (size_t i = 0; i < sizes.size(); ++i)
        Step(learner, first + i, sizes[i], (first + i) % 2 == 1);
}

static void Following()
{
    const auto w = [] { return Parameters{Param("w", {3})}; };
    Case("rate_by_samples", [&] {
        Follow(SGDLearner(w(), TrainingParameterPerSampleSchedule(Numbers{0.1, 0.05, 0.01}, 5)), {4, 4, 2, 9, 1});
    });
    Case("rate_by_sweeps",
         [&] { Follow(SGDLearner(w(), LearningRateSchedule(Numbers{0.4, 0.2, 0.1})), {3, 2, 3, 2, 3}); });
    Case("rate_skips_an_epoch",
         [&] { Follow(SGDLearner(w(), LearningRateSchedule(Numbers{0.4, 0.3, 0.2, 0.1}, 2, 4)), {5, 1, 1}); });
    Case("rate_of_zero_ends_learning",
         [&] { Follow(SGDLearner(w(), TrainingParameterPerSampleSchedule(Numbers{0.1, 0, 0.1}, 4)), {4, 4, 4}); });
    Case("momentum_and_rate_change", [&] {
        Follow(MomentumSGDLearner(w(), LearningRateSchedule(Numbers{0.4, 0.1}, 6),
                                  MomentumSchedule(Numbers{0, 0.5, 0.9}, 3)),
               {3, 3, 3, 3});
    });
    Case("time_constants_by_sweep", [&] {
        Follow(NesterovLearner(w(), PerSample(0.1), MomentumAsTimeConstantSchedule(Numbers{2, 20})), {3, 1, 4, 2});
    });
    Case("adam_schedules", [&] {
        Follow(AdamLearner(w(), PerSample(0.1), MomentumSchedule(Numbers{0.5, 0.9}), true,
                           MomentumSchedule(Numbers{0.8, 0.95}, 3)),
               {3, 1, 4, 2});
    });
    Case("reset_starts_from_now", [&] {
        const LearnerPtr learner = SGDLearner(w(), PerSample(0.1));
        Follow(learner, {4, 3});
        learner->ResetLearningRate(TrainingParameterPerSampleSchedule(Numbers{0.05, 0.02}, 5));
        Follow(learner, {4, 1, 2}, 2);
    });
    Case("reset_to_sweeps", [&] {
        const LearnerPtr learner = SGDLearner(w(), LearningRateSchedule(Numbers{0.4, 0.3}, 2));
        Follow(learner, {4, 3});
        learner->ResetLearningRate(LearningRateSchedule(Numbers{0.2, 0.1}));
        Follow(learner, {4, 1, 2}, 2);
    });
    Case("set_counts_from_the_start", [&] {
        const LearnerPtr learner = SGDLearner(w(), PerSample(0.1));
        Follow(learner, {4, 3});
        learner->SetLearningRateSchedule(LearningRateSchedule(Numbers{0.9, 0.6, 0.3}, 5, 4));
        Print("reference_size", learner->GetLearningRateSchedule().GetMinibatchSize());
        Follow(learner, {4, 1}, 2);
    });
    Case("checkpoint_carries_the_rate", [&] {
        const LearnerPtr first = SGDLearner(w(), TrainingParameterPerSampleSchedule(Numbers{0.1, 0.05}, 6)),
                         second = SGDLearner(w(), LearningRateSchedule(9));
        Update(first, 0, 4);
        second->RestoreFromCheckpoint(first->CreateCheckpoint());
        Follow(second, {3, 2}, 1);
    });
}

int main(int argc, char** argv)
{
    Start(argc, argv);
    Lookup();
    Following();
}
