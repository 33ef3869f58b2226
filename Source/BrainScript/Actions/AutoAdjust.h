// How CNTK's AutoAdjust block chooses the learning rate and the minibatch size.
#pragma once

#include "BrainScript/Actions/Log.h"
#include "BrainScript/Commands/SgdSettings.h"

#include <map>

namespace lockstep::brainscript
{
/// What a train command carries from one epoch to the next, and adds to the session's checkpoints.
struct TrainingState
{
    struct BestEpoch
    {
        double average;
        size_t epochsDone;
    };

    static TrainingState ReadFrom(const cntk::Dictionary& checkpoint);
    void AddTo(cntk::Dictionary& checkpoint) const;

    size_t samplesSeen = 0;
    double rate = 0;
    double previousCriterion = HUGE_VAL;
    size_t minibatchSize = 0;               ///< The result of the last search.
    std::map<std::wstring, BestEpoch> best; ///< For each criterion, the epoch with the lowest validation result.
    std::vector<double> criteria{};         ///< The results of the epochs since the rate was last adjusted.
    bool isReducing = false;                ///< Whether training has stalled once under continueReduce.
};

/// Trains on the start of the epoch with this rate and size, undoes the training, and returns the criterion.
using Trial = std::function<double(double rate, size_t minibatchSize)>;

size_t SamplesOfTrial(const SgdSettings& sgd, size_t epoch);

/// Finds the largest rate that does not make the criterion worse or, in the first epochs, the best rate.
/// `largestRecent` is the largest rate that the last few searches found, or 0 if there were none.
double SearchRate(const SgdSettings& sgd, size_t epoch, double largestRecent, double previousCriterion,
                  const Trial& trial, const JobLog& log);

/// Finds the largest minibatch size that does about as well as the smallest. `rateChange` is the factor by which the
/// last search changed the rate.
size_t SearchMinibatchSize(const SgdSettings& sgd, size_t epoch, const TrainingState& state, double rateChange,
                           const Trial& trial, const JobLog& log);

/// AdjustAfterEpoch: changes `state.rate` by how `criterion` compares with the previous one. Returns false if training
/// is to end.
bool AdjustRate(const AutoAdjustSettings& settings, double criterion, TrainingState& state, const JobLog& log);
} // namespace lockstep::brainscript
