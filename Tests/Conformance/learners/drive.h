// Driving a learner with made-up gradients, without a network or a trainer.
#pragma once

#include "probe.h"

#include <functional>

namespace probe
{
using Parameters = std::vector<Parameter>;
using Sizes = std::vector<size_t>;
using MakeLearner = std::function<LearnerPtr(const Parameters&)>;

// One update. As from a trainer, each gradient is a sum over the minibatch, so it grows with the size.
inline bool Update(const LearnerPtr& learner, size_t step, size_t size, bool sweepEnd = false, double scale = 1)
{
    std::unordered_map<Parameter, NDArrayViewPtr> gradients;
    for (const Parameter& p : learner->Parameters())
        gradients[p] = View(
            p.Shape(), Data(Text(step) + "g" + Text(p.Name()), p.Shape().TotalSize(), {-scale * size, scale * size}));
    return learner->Update(gradients, size, sweepEnd);
}

// Prints all the parameters after each update.
inline void Drive(const LearnerPtr& learner, const Sizes& sizes, size_t firstStep = 0, double scale = 1)
{
    for (size_t i = 0; i < sizes.size(); ++i)
    {
        Update(learner, firstStep + i, sizes[i], false, scale);
        Print("step" + Text(firstStep + i), learner->Parameters());
    }
}

inline Parameters TwoParameters()
{
    return {Param("w", {2, 2}), Param("b", {3})};
}

inline void LearnerCase(const std::string& name, const MakeLearner& make, const Sizes& sizes = {4, 1, 6, 3},
                        double scale = 1)
{
    Case(name, [&] { Drive(make(TwoParameters()), sizes, 0, scale); });
}

inline LearningRateSchedule PerSample(double value)
{
    return TrainingParameterPerSampleSchedule(value);
}

inline AdditionalLearningOptions Regularized(double l1, double l2, AdditionalLearningOptions options = {})
{
    options.l1RegularizationWeight = l1;
    options.l2RegularizationWeight = l2;
    return options;
}

inline AdditionalLearningOptions Clipped(double threshold, bool truncate, AdditionalLearningOptions options = {})
{
    options.gradientClippingThresholdPerSample = threshold;
    options.gradientClippingWithTruncation = truncate;
    return options;
}

// The learner divides each gradient by the minibatch size before anything else.
inline AdditionalLearningOptions MeanGradients(AdditionalLearningOptions options = {})
{
    options.dictOptions[Learner::MinibatchSizeKey] = Learner::IgnoredMinibatchSize;
    return options;
}
} // namespace probe
