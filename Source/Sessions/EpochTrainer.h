// A model with the learners and the trainer that train it in one parallel mode. An EpochSession makes a new
// EpochTrainer when the mode changes or the model is reloaded, because a Trainer can change neither.
#pragma once

#include "Checkpoints/FiniteWeights.h"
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

    /// See EpochSession::TotalsSoFar.
    CNTK::CriterionTotals TotalsSoFar() { return Totals(m_mode.method == CNTK::ParallelMethod::DataParallel); }

    /// Applies the gradients that are pending or merges the last block, and returns the totals of the epoch.
    CNTK::CriterionTotals EndEpoch();

    /// These save and restore the states of this rank's learners and of the block momentum. Neither communicates.
    Dictionary SaveState(Values values) const;
    void RestoreState(const Dictionary& state);

    /// Calls DeferredBroadcast::Load for the tensors of a saved state that RestoreState cannot take deferred, and for
    /// those of all entries that SaveState did not make. Returns those entries.
    Dictionary LoadForRestore(Dictionary& state) const;

    /// Names a parameter that has become non-finite, and the step. The text is empty if there is none.
    std::string Divergence() const { return m_divergence ? m_divergence->Finding() : ""; }

    /// Returns whether the ranks have agreed to stop because of a signal. All ranks call it after each minibatch.
    bool IsStopAgreed();

    /// Saves all that is needed to go on from the middle of an epoch. All ranks call it together.
    void SaveWithinEpoch(const std::wstring& path, const CNTK::EpochReader& reader);

    /// Returns whether SaveWithinEpoch saved this state file in the current epoch, and in the current mode.
    bool CanRestoreWithinEpoch(const Dictionary& state) const;

    /// All ranks call it together, after BeginEpoch.
    void RestoreWithinEpoch(const std::wstring& path, CNTK::EpochReader& reader);

private:
    void CreateLearners();
    void SetSchedules();
    void Step(const CNTK::EpochMinibatch& minibatch, CNTK::MinibatchShare share, const DeviceDescriptor& device);
    size_t NotePaddedSize(const CNTK::EpochMinibatch& minibatch, CNTK::MinibatchShare share);
    bool IsBuffered() const;
    void AccumulateOutputs();
    CNTK::CriterionTotals Totals(bool overAllRanks);
    Replica& GetReplica() const;

    CNTK::TrainableModel m_model;
    const CNTK::EpochSessionOptions& m_options;
    ParallelMode m_mode;
    CNTK::CriterionAccumulator m_accumulator;
    std::vector<CNTK::ValuePtr> m_outputs; // Those of the accumulator's graph that it has not been given yet.
    std::vector<CNTK::Variable> m_paddedInputs;
    std::vector<CNTK::LearnerPtr> m_learners;
    std::vector<double> m_rateMultipliers;                  // One for each learner.
    std::vector<CNTK::DistributedLearnerPtr> m_distributed; // These wrap the learners under DataParallel.
    std::optional<ModelMerger> m_merger;
    CNTK::TrainerPtr m_trainer;
    ProcessGroup m_group;
    std::optional<DivergenceCheck> m_divergence;
    size_t m_epoch = 0;
    CNTK::EpochPlan m_plan{};
    size_t m_minibatches = 0;
    bool m_differsBySite = false; // Whether the sites read different files.
};
} // namespace lockstep
