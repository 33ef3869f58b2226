// How CNTK's AutoAdjust block chooses the learning rate and the minibatch size.
#pragma once

#include "BrainScript/Actions/EpochFiles.h"

namespace lockstep::brainscript
{
/// Trains on the start of the epoch with this rate and size, takes all of it back, and gives the criterion.
using Trial = std::function<double(double rate, size_t minibatchSize)>;

size_t SamplesOfTrial(const SgdSettings& sgd, size_t epoch);

/// The largest rate that does not make the criterion worse or, in the first epochs, the best.
/// `largestRecent` is 0 if no earlier search counts.
double SearchRate(const SgdSettings& sgd, size_t epoch, double largestRecent, double previousCriterion,
                  const Trial& trial, const JobLog& log);

/// The largest size that does about as well as the smallest. `rateChange` is the factor from the last search of a rate.
size_t SearchMinibatchSize(const SgdSettings& sgd, size_t epoch, const TrainingState& state, double rateChange,
                           const Trial& trial, const JobLog& log);

/// AdjustAfterEpoch's verdict on an interval of epochs.
class RateAdjuster
{
public:
    explicit RateAdjuster(const AutoAdjustSettings& settings) : m_settings(settings) {}

    bool NeedsRollback(double previous, double criterion) const;

    /// Changes the rate. False if training is to end.
    bool Adjust(double criterion, TrainingState& state, const JobLog& log) const;

private:
    const AutoAdjustSettings& m_settings;
};
} // namespace lockstep::brainscript
