#include "Sessions/TrainingLoop.h"

#include "Distributed/ObjectCollectives.h"

#include <algorithm>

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
        RunDueActions();
    }
}

void TrainingLoop::RunDueActions()
{
    if (std::ranges::none_of(actions, &PeriodicAction::IsDue))
        return;
    beforeActions();
    for (PeriodicAction& action : actions)
    {
        if (!action.IsDue())
            continue;
        action.lastCount = action.count();
        if (!action.run(std::exchange(action.index, action.lastCount / action.frequency)))
            isStopping = true;
    }
    afterActions();
}

void TrainingLoop::FinishPeriods() const
{
    for (const PeriodicAction& action : actions)
        if (action.frequency != 0 && action.count() % action.frequency != 0 && action.count() != action.lastCount)
            action.run(action.index);
}

void RunOnRankZero(const ProcessGroup& group, const char* activity, const std::function<void()>& work)
{
    SucceedTogether(group, activity, [&] {
        if (group.Rank() == 0)
            work();
    });
}
} // namespace lockstep
