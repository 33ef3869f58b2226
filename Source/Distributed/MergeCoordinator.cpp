#include "Distributed/MergeCoordinator.h"

#include "Base/Errors.h"
#include "Distributed/Agreement.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace lockstep
{
namespace
{
constexpr const char* Meeting = "block momentum's TrainMinibatch, Update, SaveCheckpoint or summary";

// By transport, since several workers can share a process.
std::shared_ptr<MergeCoordinator> FindMeetings(const ProcessGroup& group, bool creates)
{
    static std::mutex mutex;
    static std::map<const Collectives*, std::weak_ptr<MergeCoordinator>> all;
    const std::scoped_lock lock(mutex);
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    const auto found = all.find(group.collectives.get());
    std::shared_ptr<MergeCoordinator> meetings = found == all.end() ? nullptr : found->second.lock();
    if (!meetings && creates)
        all[group.collectives.get()] = meetings = std::make_shared<MergeCoordinator>();
    return meetings;
}
} // namespace

std::shared_ptr<MergeCoordinator> MergeCoordinator::Of(const ProcessGroup& group)
{
    return group.HasPeers() ? FindMeetings(group, true) : std::make_shared<MergeCoordinator>();
}

void MergeCoordinator::Await(const ProcessGroup& group, const char* activity, const CNTK::Learner* counting)
{
    const std::shared_ptr<MergeCoordinator> meetings = group.HasPeers() ? FindMeetings(group, false) : nullptr;
    if (!meetings)
        return;
    for (Seat& seat : meetings->m_seats)
        seat.stepsBehind = 0;
    if (!std::ranges::all_of(meetings->m_seats, &Seat::hasFinished))
        meetings->AwaitAll(group, activity, dynamic_cast<const Member*>(counting));
}

void MergeCoordinator::AwaitAll(const ProcessGroup& group, const char* activity, const Member* counting)
{
    const auto seat = std::ranges::find(m_seats, counting, &Seat::member);
    Request own{Wish::Await, seat == m_seats.end() ? 0 : seat->number};
    const auto start = std::chrono::steady_clock::now();

    // A rank without data answers every round with another empty step. It may need to catch up, but not for ever.
    const size_t mostIdleRounds = m_steps + 1000;
    size_t idleRounds = 0;
    for (Hold(group, own, activity); !AllAgree(); Hold(group, own, activity))
    {
        idleRounds = AnyoneWishes(Wish::Finish) && !AnyoneWishes(Wish::Merge) ? idleRounds + 1 : 0;
        if (idleRounds > mostIdleRounds || std::chrono::steady_clock::now() - start > group.timeout)
            own.isGivingUp = 1;
        m_lastAbsence = Absence(group.Rank(), activity);
    }
    m_lastAbsence.clear();
}

MergeCoordinator::Seat& MergeCoordinator::SeatOf(const Member& member)
{
    return *std::ranges::find(m_seats, &member, &Seat::member);
}

void MergeCoordinator::Join(Member& member, size_t number)
{
    if (std::ranges::count(m_seats, &member, &Seat::member) == 0)
        m_seats.push_back({&member, number});
}

void MergeCoordinator::Leave(const Member& member)
{
    std::erase_if(m_seats, [&](const Seat& seat) { return seat.member == &member; });
}

bool MergeCoordinator::BeginStep(const Member& member, bool isAtEnd)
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

void MergeCoordinator::Merge(const ProcessGroup& group, const Member& member)
{
    Hold(group, {Wish::Merge, SeatOf(member).number});
}

bool MergeCoordinator::MeetForSummary(const ProcessGroup& group, const Member& member)
{
    do
        Hold(group, {Wish::Summary, SeatOf(member).number});
    while (AnyoneWishes(Wish::Merge));
    return AllAgree();
}

bool MergeCoordinator::Finish(const ProcessGroup& group, const Member& member)
{
    Seat& seat = SeatOf(member);
    const Request own{Wish::Finish, seat.number, seat.steps};
    for (Hold(group, own); !AllAgree(); Hold(group, own))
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

bool MergeCoordinator::AnyoneWishes(Wish wish) const
{
    return std::ranges::count(m_requests, wish, &Request::wish) != 0;
}

bool MergeCoordinator::AllAgree() const
{
    return std::ranges::all_of(m_requests, [&first = m_requests.front()](const Request& request) {
        return request.wish == first.wish && (request.wish == Wish::Await || request.learner == first.learner);
    });
}

std::string MergeCoordinator::Absence(size_t waitingRank, const std::string& activity) const
{
    const auto other = std::ranges::find_if(m_requests, [](const Request& r) { return r.wish != Wish::Await; });
    return fmt::format("rank {} is in {}, but rank {} goes on with {}", waitingRank, activity,
                       other - m_requests.begin(),
                       other->wish == Wish::Summary ? "SummarizeTrainingProgress" : "TrainMinibatch or Update");
}

void MergeCoordinator::Hold(const ProcessGroup& group, const Request& own, const char* activity)
{
    try
    {
        if (group.HasPeers())
            group.collectives->AllGatherInto(m_requests, own, group.For(Meeting));
        else
            m_requests.assign(1, own);
    }
    catch (const std::runtime_error& error)
    {
        if (own.wish != Wish::Await)
            throw;
        ThrowRuntimeError("{} ({})", error.what(),
                          m_lastAbsence.empty() ? fmt::format("rank {} is in {}", group.Rank(), activity)
                                                : m_lastAbsence);
    }

    if (const auto giver = std::ranges::find_if(m_requests, &Request::isGivingUp);
        giver != m_requests.end() && !AllAgree())
    {
        const auto rank = static_cast<size_t>(giver - m_requests.begin());
        std::string awaited = activity;
        Broadcast(group, awaited, rank, Meeting);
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
