// AdditionalLearningOptions: regularization, clipping and mean gradients. A step prints the parameters w and b.
#include "learners/drive.h"

using namespace probe;

static void Sgd(const std::string& name, const LearningRateSchedule& rate, const AdditionalLearningOptions& options)
{
    LearnerCase(name, [&](auto& p) { return SGDLearner(p, rate, options); }, {4, 1, 6});
}

int main(int argc, char** argv)
{
    Start(argc, argv);

    Case("defaults", [] {
        const AdditionalLearningOptions options;
        Print("values", options.l1RegularizationWeight, options.l2RegularizationWeight,
              options.gaussianNoiseInjectionStdDev[0], options.gradientClippingThresholdPerSample,
              options.gradientClippingWithTruncation, options.dictOptions.Size());
    });

    Sgd("l2", PerSample(0.05), Regularized(0, 0.5));
    Sgd("l2_plain_rate", LearningRateSchedule(0.2), Regularized(0, 0.5));
    Sgd("l1", PerSample(0.05), Regularized(0.3, 0));
    Sgd("l1_reaches_zero", LearningRateSchedule(0.2), Regularized(2, 0));
    Sgd("l1_and_l2_f64", LearningRateSchedule(0.2, 4), Regularized(0.2, 0.4));
    Sgd("truncation", PerSample(0.05), Clipped(0.4, true));
    Sgd("norm_clipping", PerSample(0.05), Clipped(0.9, false));
    Sgd("clipping_comes_before_l2", PerSample(0.05), Clipped(0.2, true, Regularized(0, 1)));
    Sgd("mean_gradients", LearningRateSchedule(0.2), MeanGradients());
    Sgd("mean_gradients_rate_per_4", LearningRateSchedule(0.8, 4), MeanGradients());
    Sgd("mean_gradients_regularized", LearningRateSchedule(0.2), MeanGradients(Regularized(0.2, 0.4)));
    Sgd("mean_gradients_clipped", LearningRateSchedule(0.2), MeanGradients(Clipped(0.7, false)));

    const MomentumSchedule momentum(0.8), variance(0.9);
    LearnerCase("momentum_with_everything", [&](auto& p) {
        return MomentumSGDLearner(p, PerSample(0.05), momentum, true, Clipped(0.8, false, Regularized(0.1, 0.3)));
    });
    LearnerCase("nesterov_truncated",
                [&](auto& p) { return NesterovLearner(p, PerSample(0.05), momentum, false, Clipped(0.3, true)); });
    LearnerCase("adagrad_l1", [&](auto& p) { return AdaGradLearner(p, PerSample(0.1), false, Regularized(0.2, 0)); });
    LearnerCase("adagrad_mean_gradients",
                [&](auto& p) { return AdaGradLearner(p, LearningRateSchedule(0.1), false, MeanGradients()); });
    LearnerCase("adadelta_mean_gradients",
                [&](auto& p) { return AdaDeltaLearner(p, LearningRateSchedule(1), 0.8, 0.01, MeanGradients()); });
    LearnerCase("rmsprop_l2", [&](auto& p) {
        return RMSPropLearner(p, PerSample(0.05), 0.9, 1.2, 0.7, 10, 0.001, true, Regularized(0, 0.5));
    });
    LearnerCase("fsadagrad_mean_gradients", [&](auto& p) {
        return FSAdaGradLearner(p, LearningRateSchedule(0.1), momentum, true, variance, MeanGradients());
    });
    LearnerCase("adam_l2", [&](auto& p) {
        return AdamLearner(p, PerSample(0.05), momentum, true, variance, 1e-8, false, Regularized(0, 0.5));
    });
    LearnerCase("adam_mean_gradients", [&](auto& p) {
        return AdamLearner(p, LearningRateSchedule(0.05), momentum, true, variance, 0.1, false,
                           MeanGradients(Clipped(0.6, true)));
    });

    Case("minibatch_size_option", [] {
        const LearnerPtr learner = AdaGradLearner(TwoParameters(), LearningRateSchedule(0.1), false);
        Print("unset", learner->GetMinibatchSize(), learner->IsCompatibleMode(),
              learner->GetOptions().Contains(Learner::MinibatchSizeKey));
        learner->SetMinibatchSize(8);
        Print("eight", learner->GetMinibatchSize(), learner->IsCompatibleMode());
        Drive(learner, {4});
        learner->SetMinibatchSize(Learner::IgnoredMinibatchSize);
        Print("ignored", learner->GetMinibatchSize(), learner->IsCompatibleMode());
        Drive(learner, {4}, 1);
    });

    // The noise itself is not recorded: only that there is some while the schedule asks for it.
    Case("noise", [] {
        AdditionalLearningOptions options;
        options.gaussianNoiseInjectionStdDev = TrainingParameterSchedule<double>(Numbers{0, 0.1}, 4);
        const LearnerPtr quiet = SGDLearner(TwoParameters(), PerSample(0.05)),
                         noisy = SGDLearner(TwoParameters(), PerSample(0.05), options);
        for (size_t step = 0; step < 2; ++step)
        {
            Update(quiet, step, 4);
            Update(noisy, step, 4);
            Print("same" + Text(step), Text(quiet->Parameters()) == Text(noisy->Parameters()));
        }
    });
}
