// A model with the learners and the trainer that train it in one parallel mode. An EpochSession makes a new
// EpochTrainer when the mode changes or the model is reloaded, because a Trainer can change neither.
#pragma once

#include "Sessions/ModelMerger.h"

#include <optional>

namespace lockstep
{
/// Returns the value for `epoch` from a list whose last value holds from then on.
template <typename T>
T ValueForEpoch(const std::vector<T>& values, size_t epoch)
{
    return values[std::min(epoch, values.size() - 1)];
}

struct ParallelMode
{
    static ParallelMode Of(const CNTK::ParallelOptions& options, size_t epoch);
    bool operator==(const ParallelMode&) const = default;

    CNTK::ParallelMethod method;
    size_t gradientBits;
};

class EpochTrainer
{
public:
    /// The options must outlive the trainer.
    EpochTrainer(CNTK::TrainableModel model, const CNTK::EpochSessionOptions& options, const ParallelMode& mode,
                 const ProcessGroup& group);

    const CNTK::TrainableModel& Model() const { return m_model; }
    const ParallelMode& Mode() const { return m_mode; }
    CNTK::CriterionAccumulator& Accumulator() { return m_accumulator; }
    std::vector<Parameter> Parameters() const;

    void BeginEpoch(CNTK::EpochReader& reader, size_t epoch, const CNTK::EpochPlan& plan);

    /// Returns false at the end of the epoch.
    bool TrainMinibatch(CNTK::EpochReader& reader);
    size_t MinibatchesInEpoch() const { return m_minibatches; }

    /// Merges the last block, if the ranks train separately, and returns the totals of the epoch.
    CNTK::CriterionTotals EndEpoch();

    /// These save and restore the states of this rank's learners and of the block momentum. Neither communicates.
    Dictionary SaveState() const;
    void RestoreState(const Dictionary& state);

private:
    void CreateLearners();

    CNTK::TrainableModel m_model;
    const CNTK::EpochSessionOptions& m_options;
    ParallelMode m_mode;
    CNTK::CriterionAccumulator m_accumulator;
    std::vector<CNTK::LearnerPtr> m_learners;
    std::vector<double> m_rateMultipliers;                  // One for each learner.
    std::vector<CNTK::DistributedLearnerPtr> m_distributed; // These wrap the learners under DataParallel.
    std::optional<ModelMerger> m_merger;
    CNTK::TrainerPtr m_trainer;
    size_t m_minibatchSize = 0;
    size_t m_minibatches = 0;
};
} // namespace lockstep
