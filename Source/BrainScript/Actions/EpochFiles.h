// The model and the checkpoint after each epoch. Here an epoch is named by how many are done, so 0 is the first model.
#pragma once

#include "BrainScript/Actions/Trainee.h"

namespace lockstep::brainscript
{
/// What training carries from one epoch to the next, besides the learners' states.
struct TrainingState
{
    struct Best
    {
        double score;
        size_t epochsDone;
    };

    size_t samplesSeen = 0;
    double rate = 0;
    double previousCriterion = HUGE_VAL;
    size_t minibatchSize = 0;         ///< From the last search.
    std::map<std::string, Best> best; ///< By criterion.
    std::vector<double> criteria{};   ///< Of the epochs since the rate was last judged.
    bool isReducing = false;          ///< Since a stall under continueReduce.
};

struct EpochCheckpoint
{
    TrainingState state;
    LearnerStates learners;
};

class EpochFiles
{
public:
    explicit EpochFiles(const SgdSettings& sgd) : m_sgd(sgd) {}

    std::string Model(size_t epochsDone) const;
    std::string Checkpoint(size_t epochsDone) const { return Model(epochsDone) + ".ckp"; }

    /// As in CNTK, the last model that is not older than the one before it.
    std::optional<size_t> Latest() const;

    void SaveCheckpoint(size_t epochsDone, const TrainingState& state, const LearnerStates& learners) const;

    /// Nothing if it is missing, or if CNTK wrote it.
    std::optional<EpochCheckpoint> LoadCheckpoint(size_t epochsDone) const;

private:
    const SgdSettings& m_sgd;
};
} // namespace lockstep::brainscript
