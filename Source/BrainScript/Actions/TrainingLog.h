// What a train command writes to its log and to TensorBoard.
#pragma once

#include "BrainScript/Actions/Context.h"

#include <Lockstep/EpochSession.h>

#include <chrono>

namespace lockstep::brainscript
{
class TrainingLog
{
public:
    /// Logs what will be trained, and how.
    TrainingLog(const TrainCommand& command, const Network& network, const std::vector<cntk::Variable>& criteria,
                const std::vector<cntk::Parameter>& parameters, const Context& context);

    /// With an `epochSize` of 0, the lines for minibatches do not show how much of the epoch is done.
    void BeginEpoch(size_t epoch, const cntk::EpochPlan& plan, size_t epochSize);

    /// Counts a minibatch, and returns whether PlotMinibatches is due.
    bool CountMinibatchForPlot();

    /// These take the totals so far in the epoch, and show what has been added since their last call.
    void PlotMinibatches(const cntk::CriterionTotals& totals);
    void LogMinibatches(const cntk::CriterionTotals& totals);

    void EndEpoch(const cntk::CriterionTotals& totals, size_t samplesSeen);
    void Validated(const cntk::CriterionTotals& totals);

private:
    using Clock = std::chrono::steady_clock;

    void Plot(const std::wstring& prefix, const cntk::CriterionTotals& totals, size_t step);

    const TrainCommand& m_command;
    const JobLog& m_log;
    std::unique_ptr<cntk::Internal::TensorBoardFileWriter> m_board;
    cntk::EpochPlan m_plan{};
    size_t m_epoch = 0, m_epochSize = 0, m_minibatchesInAll = 0;
    cntk::CriterionTotals m_shown, m_plotted; // The totals of the epoch when they were last logged, and last plotted.
    Clock::time_point m_epochStart, m_lastShown;
};
} // namespace lockstep::brainscript
