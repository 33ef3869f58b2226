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

    /// Returns whether the last period is incomplete, and the action has not run at its end.
    bool HasRemainder() const { return frequency != 0 && count() % frequency != 0 && count() != lastCount; }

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

    /// With `mayBePreempted`, it also calls `saveAndExit` if `isPreempted`, before the actions or after them.
    void RunDueActions(bool mayBePreempted = false);

    void RunIfDue(PeriodicAction& action);

    /// Runs each action whose last period is incomplete.
    void FinishPeriods() const;

    std::vector<PeriodicAction> actions; ///< Actions that are due together run in this order.

    /// These are called before and after the actions, if any action is due.
    std::function<void()> beforeActions = [] {};
    std::function<void()> afterActions = [] {};

    /// Says whether the ranks have agreed to stop because of a signal.
    std::function<bool()> isPreempted = [] { return false; };
    std::function<void()> saveAndExit;

    bool isStopping = false;
};

/// Says where the work was saved, and ends the process with PreemptedExitStatus. Returning would let the program take
/// an unfinished model for a trained one. All ranks call it together.
[[noreturn]] void ExitAfterSignal(const ProcessGroup& group, const std::string& savedAt);
} // namespace lockstep
