// A network with all that trains it in one way. Another way, as from the first parallel epoch on, needs another
// Trainee.
#pragma once

#include "BrainScript/Actions/ModelMerger.h"
#include "BrainScript/Actions/Tally.h"

namespace lockstep::brainscript
{
/// What a trainer cannot change once it is made.
struct TrainingSetup
{
    static TrainingSetup Of(const SgdSettings& sgd, size_t epoch);
    bool operator==(const TrainingSetup&) const = default;

    ParallelSettings::Method method = ParallelSettings::Method::None;
    size_t gradientBits = 0;
    std::optional<double> normalizationTimeConstant, blendTimeConstant;
};

struct LearnerStates
{
    SavedValues learners, blockVelocities;
};

struct EpochPlan
{
    size_t epoch = 0;
    double rate = 0;
    size_t minibatchSize = 0;
    std::optional<size_t> trialSamples; ///< A trial of a search ends once it has passed so many.
};

class Trainee
{
public:
    Trainee(Network network, const SgdSettings& sgd, const TrainingSetup& setup, const Session& session);
    Trainee(const Trainee&) = delete;
    Trainee& operator=(const Trainee&) = delete;

    const Network& GetNetwork() const { return m_network; }
    const TrainingSetup& Setup() const { return m_setup; }
    std::vector<cntk::Parameter> Parameters() const { return m_learners.Parameters(); }

    /// The criterion, and then the evaluation nodes.
    const std::vector<cntk::Variable>& Criteria() const { return m_criteria; }
    Tally& GetTally() { return m_tally; }

    /// The scores so far in this epoch. Under DataParallelSGD every worker calls it.
    Scores ScoresSoFar();

    /// `afterMinibatch` gets how many there have been.
    Scores Train(EpochReader& reader, const EpochPlan& plan, const std::function<void(size_t)>& afterMinibatch);

    LearnerStates Save() const;
    void Restore(const LearnerStates& states);

private:
    const SgdSettings& m_sgd;
    TrainingSetup m_setup;
    const Session& m_session;
    Network m_network;
    std::vector<cntk::Variable> m_criteria;
    Tally m_tally;
    LocalLearners m_learners;
    std::optional<ModelMerger> m_merger;
    cntk::TrainerPtr m_trainer;
};
} // namespace lockstep::brainscript
