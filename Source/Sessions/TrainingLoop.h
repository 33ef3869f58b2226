// The loop that every kind of session runs: resume, take steps, run the actions that fall due, and stop.
#pragma once

#include "Distributed/ProcessGroup.h"

#include <functional>
#include <string>
#include <vector>

namespace lockstep
{
/// Something to do whenever a count passes a multiple of `frequency`, such as a checkpoint every 1000 samples.
struct PeriodicAction
{
    bool IsDue() const { return frequency != 0 && count() / frequency != index; }

    size_t frequency; ///< 0 means never.
    std::function<size_t()> count;

    /// Gets the index of the period that has ended. Returning false stops the training.
    std::function<bool(size_t index)> run;

    size_t index = 0;     ///< The index of the current period.
    size_t lastCount = 0; ///< The count when the action last ran.
};

struct TrainingLoop
{
    /// Calls `findCheckpoint` on rank 0. Unless the name that it returns is empty, every rank calls `restore` with that
    /// name, and the actions continue from the restored counts. Returns whether there was a checkpoint.
    bool Resume(const ProcessGroup& group, const std::function<std::string()>& findCheckpoint,
                const std::function<void(const std::string&)>& restore);

    /// Calls `step` and then the due actions, until `step` returns false. A request to stop only sets `isStopping`,
    /// because a rank may have to take part in further steps until the other ranks have stopped too.
    void Run(const std::function<bool()>& step);

    void RunDueActions();

    /// Runs each action whose last period is incomplete.
    void FinishPeriods() const;

    std::vector<PeriodicAction> actions; ///< Actions that are due together run in this order.

    /// These are called before and after the actions, if any action is due.
    std::function<void()> beforeActions = [] {};
    std::function<void()> afterActions = [] {};

    bool isStopping = false;
};

/// Runs `work` on rank 0 while the other ranks wait. If `work` throws, this throws on every rank.
void RunOnRankZero(const ProcessGroup& group, const char* activity, const std::function<void()>& work);
} // namespace lockstep
