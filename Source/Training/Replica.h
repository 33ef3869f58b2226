// One rank's copy of what a trainer trains: the state that the trainer and its learners share.
#pragma once

#include "Distributed/SyncBatchNorm.h"
#include "Gradients/GradientBuckets.h"
#include "Progress/TrainingProgress.h"

#include <optional>

namespace lockstep
{
class CarriedState;
class TeamLearner;
class PrimitiveFunction;

struct Totals
{
    size_t samples = 0;
    bool sweepEnd = false;
    bool dataEnd = true;
    bool endsReader = false;
};

class Replica
{
public:
    /// `graph` is every variable of the model, the loss and the metric.
    Replica(const std::vector<CNTK::Variable>& graph, const std::vector<CNTK::LearnerPtr>& learners);

    /// The learner whose figures the trainer reports.
    CNTK::Learner& Aggregator() const { return *m_aggregator; }

    /// Empty if nobody needs the sums.
    std::optional<TrainingProgress>& Progress() { return m_progress; }

    /// The first call checks that the ranks agree, and gives them rank 0's parameters and seeds.
    void Synchronize();

    /// The communication that comes before each update.
    void PrepareUpdate();

    /// Whether every learner lets the ranks take their steps without each other.
    bool StepsApart() const { return m_stepsApart; }

    /// Whether a session trains it, which always ends with an empty minibatch.
    bool& IsInSession() { return m_isInSession; }

    /// Whether all ranks can tell that a minibatch is their reader's last, and no empty one is sure to follow.
    bool EndsTraining(const SampleOrigin* origin, bool isPassedAsStreams) const;

    /// Null unless the graph has a random operator.
    SamplePositions* Positions();

    /// Null unless batch normalization is synchronized and there are several ranks.
    SyncBatchNorm* Statistics();

    /// What the next minibatch's truncated sequences go on from.
    const std::shared_ptr<CarriedState>& Carried() const { return m_carried; }

    /// After a checkpoint has been restored.
    void Resume(const SamplePositions::Progress& positions);

    /// Keeps what the trainer reports. The criteria stay on the device until they are asked for.
    void Report(size_t samples, const GradientBuckets& sums);

    /// Reports a learner's update. That of the last learner completes a step.
    void NoteUpdate(const CNTK::Learner& learner, size_t samples, size_t ownSamples, const GradientBuckets& sums);
    size_t PreviousSamples() const { return m_previousSamples; }

    /// The sums of the loss and of the metric.
    std::array<double, 2> PreviousCriteria() const;

private:
    ProcessGroup m_group;
    CNTK::Learner* m_aggregator;
    const CNTK::Learner* m_lastLearner;
    std::vector<TeamLearner*> m_builtIns;
    bool m_isInSession = false;
    bool m_stepsApart = false;
    bool m_isAggregatorChosen = false;
    std::optional<TrainingProgress> m_progress;
    std::vector<Parameter> m_parameters;
    std::vector<std::shared_ptr<PrimitiveFunction>> m_randomFunctions;
    std::string m_description;
    std::optional<SamplePositions> m_positions;
    std::optional<SyncBatchNorm> m_statistics;
    std::shared_ptr<CarriedState> m_carried;
    size_t m_previousSamples = 0;
    Storage m_previousCriteria;
    bool m_isSynchronized = false;
};
} // namespace lockstep
