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

void Meetings::Await(const Team& team, const char* activity, const CNTK::Learner* counting)
{
    const std::shared_ptr<Meetings> meetings = team.HasPeers() ? FindMeetings(team, false) : nullptr;
    if (!meetings)
        return;
    for (Seat& seat : meetings->m_seats)
        seat.stepsBehind = 0;
    if (!std::ranges::all_of(meetings->m_seats, &Seat::hasFinished))
        meetings->AwaitAll(team, activity, dynamic_cast<const Member*>(counting));
}

void Meetings::AwaitAll(const Team& team, const char* activity, const Member* counting)
{
    const auto seat = std::ranges::find(m_seats, counting, &Seat::member);
    Request own{Wish::Await, seat == m_seats.end() ? 0 : seat->number};
    const auto start = std::chrono::steady_clock::now();

    // A rank without data answers every round with another empty step. It may need to catch up, but not for ever.
    const size_t mostIdleRounds = m_steps + 1000;
    size_t idleRounds = 0;
    for (Hold(team, own, activity); !AllAgree(); Hold(team, own, activity))
    {
        idleRounds = AnyoneWishes(Wish::Finish) && !AnyoneWishes(Wish::Merge) ? idleRounds + 1 : 0;
        if (idleRounds > mostIdleRounds || std::chrono::steady_clock::now() - start > team.timeout)
            own.isGivingUp = 1;
        m_lastAbsence = Absence(team.Rank(), activity);
    }
    m_lastAbsence.clear();
}

Meetings::Seat& Meetings::SeatOf(const Member& member)
{
    return *std::ranges::find(m_seats, &member, &Seat::member);
}

void Meetings::Join(Member& member, size_t number)
{
    if (std::ranges::count(m_seats, &member, &Seat::member) == 0)
        m_seats.push_back({&member, number});
}

void Meetings::Leave(const Member& member)
{
    std::erase_if(m_seats, [&](const Seat& seat) { return seat.member == &member; });
}

bool Meetings::BeginStep(const Member& member, bool isAtEnd)
{
    ++m_steps;
    Seat& seat = SeatOf(member);
    if (isAtEnd && seat.hasFinished && seat.stepsBehind != 0)
    {
        --seat.stepsBehind;
        return false;
    }
    seat.hasFinished = false;
    ++seat.steps;
    return true;
}

void Meetings::Merge(const Team& team, const Member& member)
{
    Hold(team, {Wish::Merge, SeatOf(member).number});
}

bool Meetings::MeetForSummary(const Team& team, const Member& member)
{
    do
        Hold(team, {Wish::Summary, SeatOf(member).number});
    while (AnyoneWishes(Wish::Merge));
    return AllAgree();
}

bool Meetings::Finish(const Team& team, const Member& member)
{
    Seat& seat = SeatOf(member);
    const Request own{Wish::Finish, seat.number, seat.steps};
    for (Hold(team, own); !AllAgree(); Hold(team, own))
    {
        const bool othersMoveOn = AnyoneWishes(Wish::Merge) || AnyoneWishes(Wish::Summary);
        if (!othersMoveOn &&
            (AnyoneWishes(Wish::Await) || std::ranges::min(m_requests, {}, &Request::learner).learner < seat.number))
            return false;
    }

    // A loop of a fixed length still has steps to make on a rank whose data ended early. A rank that had none at all
    // is rather in a loop over epochs, and must come to the end of the next.
    const size_t steps = std::exchange(seat.steps, 0);
    seat.stepsBehind = steps == 1 ? 0 : std::ranges::max(m_requests, {}, &Request::steps).steps - steps;
    seat.member->Merge();
    return seat.hasFinished = true;
}

bool Meetings::AnyoneWishes(Wish wish) const
{
    return std::ranges::count(m_requests, wish, &Request::wish) != 0;
}

bool Meetings::AllAgree() const
{
    return std::ranges::all_of(m_requests, [&first = m_requests.front()](const Request& request) {
        return request.wish == first.wish && (request.wish == Wish::Await || request.learner == first.learner);
    });
}

std::string Meetings::Absence(size_t waitingRank, const std::string& activity) const
{
    const auto other = std::ranges::find_if(m_requests, [](const Request& r) { return r.wish != Wish::Await; });
    return fmt::format("rank {} is in {}, but rank {} goes on with {}", waitingRank, activity,
                       other - m_requests.begin(),
                       other->wish == Wish::Summary ? "SummarizeTrainingProgress" : "TrainMinibatch or Update");
}

void Meetings::Hold(const Team& team, const Request& own, const char* activity)
{
    try
    {
        if (team.HasPeers())
            team.collectives->AllGatherInto(m_requests, own, team.For(Meeting));
        else
            m_requests.assign(1, own);
    }
    catch (const std::runtime_error& error)
    {
        if (own.wish != Wish::Await)
            throw;
        ThrowRuntimeError("{} ({})", error.what(),
                          m_lastAbsence.empty() ? fmt::format("rank {} is in {}", team.Rank(), activity)
                                                : m_lastAbsence);
    }

    if (const auto giver = std::ranges::find_if(m_requests, &Request::isGivingUp);
        giver != m_requests.end() && !AllAgree())
    {
        const auto rank = static_cast<size_t>(giver - m_requests.begin());
        std::string awaited = activity;
        Broadcast(team, awaited, rank, Meeting);
        ThrowRuntimeError("the ranks are out of step: {}", Absence(rank, awaited));
    }

    for (const Seat& seat : m_seats)
    {
        const auto isAsked = [&](Wish wish) {
            return std::ranges::any_of(m_requests,
                                       [&](const Request& r) { return r.wish == wish && r.learner == seat.number; });
        };
        if (isAsked(Wish::Merge))
            seat.member->Merge();
        else if (isAsked(Wish::Await))
            seat.member->LevelCounts();
    }
}
} // namespace lockstep
