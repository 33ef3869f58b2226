#include "Training/Meetings.h"

#include "Base/Errors.h"
#include "Training/Agreement.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace lockstep
{
namespace
{
constexpr const char* Meeting = "block momentum's TrainMinibatch, Update, SaveCheckpoint or summary";

// By transport, since several workers can share a process.
std::shared_ptr<Meetings> FindMeetings(const Team& team, bool creates)
{
    static std::mutex mutex;
    static std::map<const Collectives*, std::weak_ptr<Meetings>> all;
    const std::scoped_lock lock(mutex);
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    const auto found = all.find(team.collectives.get());
    std::shared_ptr<Meetings> meetings = found == all.end() ? nullptr : found->second.lock();
    if (!meetings && creates)
        all[team.collectives.get()] = meetings = std::make_shared<Meetings>();
    return meetings;
}
} // namespace

std::shared_ptr<Meetings> Meetings::Of(const Team& team)
{
    return team.HasPeers() ? FindMeetings(team, true) : std::make_shared<Meetings>();
}

void Meetings::Await(const Team& team, const char* activity)
{
    const std::shared_ptr<Meetings> meetings = team.HasPeers() ? FindMeetings(team, false) : nullptr;
    if (!meetings || meetings->m_seats.empty())
        return;

    // A rank without data answers every round with another empty step. It may need to catch up, but not for ever.
    const size_t mostIdleRounds = meetings->m_steps + 1000;
    size_t idleRounds = 0;
    do
    {
        meetings->Hold(team, {idleRounds > mostIdleRounds ? Wish::Despair : Wish::Await, 0}, activity);
        idleRounds = meetings->AnyoneWishes(Wish::Finish) && !meetings->AnyoneWishes(Wish::Merge) ? idleRounds + 1 : 0;
    } while (!meetings->AllAgree());
}

size_t Meetings::SeatOf(const Member& member) const
{
    return static_cast<size_t>(std::ranges::find(m_seats, &member, &Seat::member) - m_seats.begin());
}

void Meetings::Join(Member& member)
{
    if (SeatOf(member) == m_seats.size())
        m_seats.push_back({&member});
}

void Meetings::Leave(const Member& member)
{
    std::erase_if(m_seats, [&](const Seat& seat) { return seat.member == &member; });
}

void Meetings::NoteStep(const Member& member, bool goesOn)
{
    ++m_steps;
    if (goesOn)
        m_seats[SeatOf(member)].hasFinished = false;
}

void Meetings::Merge(const Team& team, const Member& member)
{
    Hold(team, {Wish::Merge, SeatOf(member)});
}

bool Meetings::MeetForSummary(const Team& team, const Member& member)
{
    do
        Hold(team, {Wish::Summary, SeatOf(member)});
    while (AnyoneWishes(Wish::Merge));
    return AllAgree();
}

bool Meetings::Finish(const Team& team, const Member& member)
{
    const size_t seat = SeatOf(member);
    for (Hold(team, {Wish::Finish, seat}); !AllAgree(); Hold(team, {Wish::Finish, seat}))
    {
        const bool othersMoveOn = AnyoneWishes(Wish::Merge) || AnyoneWishes(Wish::Summary);
        if (!othersMoveOn &&
            (AnyoneWishes(Wish::Await) || std::ranges::min(m_requests, {}, &Request::seat).seat < seat))
            return false;
    }
    m_seats[seat].member->Merge();
    return m_seats[seat].hasFinished = true;
}

bool Meetings::AnyoneWishes(Wish wish) const
{
    return std::ranges::count(m_requests, wish, &Request::wish) != 0;
}

bool Meetings::AllAgree() const
{
    return std::ranges::adjacent_find(m_requests, std::not_equal_to()) == m_requests.end();
}

void Meetings::Hold(const Team& team, const Request& own, const char* activity)
{
    if (team.HasPeers())
        team.collectives->AllGatherInto(m_requests, own, team.For(Meeting));
    else
        m_requests.assign(1, own);

    if (AnyoneWishes(Wish::Despair))
    {
        const auto rankOf = [&](Wish wish) {
            return static_cast<size_t>(std::ranges::find(m_requests, wish, &Request::wish) - m_requests.begin());
        };
        std::string awaited = activity;
        Broadcast(team, awaited, rankOf(Wish::Despair), Meeting);
        ThrowRuntimeError("the ranks are in different collective calls: rank {} is in {}, but rank {} only calls "
                          "TrainMinibatch or Update without data",
                          rankOf(Wish::Despair), awaited, rankOf(Wish::Finish));
    }

    const bool allFinish = std::ranges::count(m_requests, Wish::Finish, &Request::wish) == std::ssize(m_requests);
    for (size_t seat = 0; seat < m_seats.size(); ++seat)
    {
        m_seats[seat].hasFinished = m_seats[seat].hasFinished && allFinish;
        if (std::ranges::count(m_requests, Request{Wish::Merge, seat}) != 0)
            m_seats[seat].member->Merge();
        else if (AnyoneWishes(Wish::Await)) // What has fallen due by one rank's counts then has by those of all.
            m_seats[seat].member->LevelCounts();
    }
}
} // namespace lockstep
