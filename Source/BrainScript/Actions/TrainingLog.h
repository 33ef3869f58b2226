// What a train command tells its log and TensorBoard.
#pragma once

#include "BrainScript/Actions/EpochFiles.h"

#include <chrono>

namespace lockstep::brainscript
{
class TrainingLog
{
public:
    TrainingLog(const TrainCommand& command, const Trainee& trainee, const Session& session);

    /// `epochSize` is 0 while it is not known.
    void BeginEpoch(const EpochPlan& plan, size_t epochSize);

    /// Throws if the criterion is not a number, unless AdjustAfterEpoch may take the epoch back.
    void AfterMinibatch(size_t count, Trainee& trainee);

    [[noreturn]] static void RefuseNaN();

    void EndEpoch(const Scores& scores, const TrainingState& state);
    void Validated(const Scores& scores);

private:
    using Clock = std::chrono::steady_clock;

    void Plot(const std::string& prefix, const Scores& scores, size_t step);

    const TrainCommand& m_command;
    const JobLog& m_log;
    std::unique_ptr<cntk::Internal::TensorBoardFileWriter> m_board;
    EpochPlan m_plan;
    size_t m_epochSize = 0, m_minibatchesShown = 0, m_minibatchesInAll = 0;
    Scores m_shown, m_plotted;
    Clock::time_point m_epochStart, m_lastShown;
};
} // namespace lockstep::brainscript
