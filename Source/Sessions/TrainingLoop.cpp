#include "Sessions/TrainingLoop.h"

#include "Base/Worker.h"
#include "Checkpoints/Ownership.h"
#include "Distributed/ObjectCollectives.h"
#include "Lockstep/Trainer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace lockstep
{
bool TrainingLoop::Resume(const ProcessGroup& group, const std::function<std::string()>& findCheckpoint,
                          const std::function<void(const std::string&)>& restore)
{
    constexpr const char* activity = "looking for a checkpoint";
    std::string name;
    RunOnRankZero(group, activity, [&] { name = findCheckpoint(); });
    Broadcast(group, name, 0, activity);
    if (name.empty())
        return false;

    restore(name);
    for (PeriodicAction& action : actions)
    {
        action.index = action.frequency == 0 ? 0 : action.count() / action.frequency;
        action.lastCount = action.index * action.frequency;
    }
    return true;
}

void TrainingLoop::Run(const std::function<bool()>& step)
{
    for (bool isTraining = true; isTraining;)
    {
        isTraining = step();
        RunDueActions(isTraining);
    }
}

// Under block momentum the ranks may come to agree on a stop in any of their exchanges, so the question is repeated.
void TrainingLoop::RunDueActions(bool mayBePreempted)
{
    const auto mustExit = [&] { return mayBePreempted && isPreempted(); };
    if (!mustExit() && std::ranges::none_of(actions, &PeriodicAction::IsDue))
        return;
    beforeActions();
    if (!mustExit())
    {
        for (PeriodicAction& action : actions)
            RunIfDue(action);
        afterActions();
    }
    if (mustExit())
        saveAndExit();
}

void TrainingLoop::RunIfDue(PeriodicAction& action)
{
    if (!action.IsDue())
        return;
    action.lastCount = action.count();
    if (!action.run(std::exchange(action.index, action.lastCount / action.frequency)))
        isStopping = true;
}

void TrainingLoop::FinishPeriods() const
{
    for (const PeriodicAction& action : actions)
        if (action.HasRemainder())
            action.run(action.index);
}

void ExitAfterSignal(const ProcessGroup& group, const std::string& savedAt)
{
    if (group.Rank() == 0)
        Log(CNTK::TraceLevel::Warning,
            fmt::format("stopped by a signal, and saved {}: run the same command again to go on", savedAt));
    std::fflush(nullptr);
    ReleaseNames();
    try
    {
        // mpiexec ends the other ranks as soon as one exits.
        if (group.HasPeers())
            group.collectives->Barrier(group.WaitContextFor("exiting after a signal"));
    }
    catch (const std::runtime_error&) // NOLINT(bugprone-empty-catch): a peer has passed the barrier and exited
    {
    }
    std::exit(CNTK::PreemptedExitStatus);
}
} // namespace lockstep
