#include "Distributed/MergeCoordinator.h"

#include "Base/AwakeClock.h"
#include "Base/Errors.h"
#include "Distributed/ObjectCollectives.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace lockstep
{
namespace
{
constexpr const char* Negotiating = "block momentum's TrainMinibatch, Update, SaveCheckpoint or summary";

// Coordinators are looked up by their collectives, because several workers can share a process.
std::shared_ptr<MergeCoordinator> FindCoordinator(const ProcessGroup& group, bool creates)
{
    static std::mutex mutex;
    static std::map<const Collectives*, std::weak_ptr<MergeCoordinator>> all;
    const std::scoped_lock lock(mutex);
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    const auto found = all.find(group.collectives.get());
    std::shared_ptr<MergeCoordinator> coordinator = found == all.end() ? nullptr : found->second.lock();
    if (!coordinator && creates)
        all[group.collectives.get()] = coordinator = std::make_shared<MergeCoordinator>();
    return coordinator;
}
} // namespace

std::shared_ptr<MergeCoordinator> MergeCoordinator::Of(const ProcessGroup& group)
{
    return group.HasPeers() ? FindCoordinator(group, true) : std::make_shared<MergeCoordinator>();
}

void MergeCoordinator::Await(const ProcessGroup& group, const char* activity, const Member* counting)
{
    const std::shared_ptr<MergeCoordinator> coordinator = group.HasPeers() ? FindCoordinator(group, false) : nullptr;
    if (!coordinator)
        return;
    for (Registration& registration : coordinator->m_registrations)
        registration.stepsBehind = 0;
    if (!std::ranges::all_of(coordinator->m_registrations, &Registration::hasFinished))
        coordinator->AwaitAll(group, activity, counting);
}

void MergeCoordinator::AwaitAll(const ProcessGroup& group, const char* activity, const Member* counting)
{
    const auto registration = std::ranges::find(m_registrations, counting, &Registration::member);
    Request own{Intent::Await, registration == m_registrations.end() ? 0 : registration->learnerId};
    const auto start = AwakeClock::now();

    // A rank without data answers every round with another empty step. It may need many of those to reach this call,
    // but a limit keeps the wait from lasting for ever.
    const size_t mostIdleRounds = m_steps + 1000;
    size_t idleRounds = 0;
    for (Negotiate(group, own, activity); !AllAgree(); Negotiate(group, own, activity))
    {
        idleRounds = AnyRankIntends(Intent::Finish) && !AnyRankIntends(Intent::Merge) ? idleRounds + 1 : 0;
        if (idleRounds > mostIdleRounds || AwakeClock::now() - start > group.timeout)
            own.isGivingUp = 1;
        m_lastWait = DescribeWait(group.Rank(), activity);
    }
    m_lastWait.clear();
}

MergeCoordinator::Registration& MergeCoordinator::RegistrationOf(const Member& member)
{
    return *std::ranges::find(m_registrations, &member, &Registration::member);
}

void MergeCoordinator::Join(Member& member, size_t learnerId)
{
    if (std::ranges::count(m_registrations, &member, &Registration::member) == 0)
        m_registrations.push_back({&member, learnerId});
}

void MergeCoordinator::Leave(const Member& member)
{
    std::erase_if(m_registrations, [&](const Registration& registration) { return registration.member == &member; });
}

bool MergeCoordinator::BeginStep(const Member& member, bool isAtEnd)
{
    ++m_steps;
    Registration& registration = RegistrationOf(member);
    if (isAtEnd && registration.hasFinished && registration.stepsBehind != 0)
    {
        --registration.stepsBehind;
        return false;
    }
    registration.hasFinished = false;
    ++registration.steps;
    return true;
}

void MergeCoordinator::Merge(const ProcessGroup& group, const Member& member)
{
    Negotiate(group, {Intent::Merge, RegistrationOf(member).learnerId});
}

bool MergeCoordinator::AwaitSummary(const ProcessGroup& group, const Member& member)
{
    do
        Negotiate(group, {Intent::Summary, RegistrationOf(member).learnerId});
    while (AnyRankIntends(Intent::Merge));
    return AllAgree();
}

bool MergeCoordinator::Finish(const ProcessGroup& group, const Member& member, bool isEndOfReader)
{
    Registration& registration = RegistrationOf(member);
    const Request own{Intent::Finish, registration.learnerId, registration.steps, isEndOfReader ? 1U : 0U};
    for (Negotiate(group, own); !AllAgree(); Negotiate(group, own))
    {
        const bool othersMoveOn = AnyRankIntends(Intent::Merge) || AnyRankIntends(Intent::Summary);
        if (!othersMoveOn && (AnyRankIntends(Intent::Await) ||
                              std::ranges::min(m_requests, {}, &Request::learner).learner < registration.learnerId))
            return false;
    }

    // If the program's loop has a fixed length, a rank whose data ended early still has steps to make, which are
    // skipped. A rank that had no data at all is more likely in a loop over epochs, and must take part in the end of
    // the next epoch.
    const size_t steps = std::exchange(registration.steps, 0);
    const auto hadNoData = [](const Request& request) { return request.steps == 1 && request.isEndOfReader == 0; };
    registration.stepsBehind = hadNoData(own) ? 0 : std::ranges::max(m_requests, {}, &Request::steps).steps - steps;

    // A reader's last minibatch may be followed by an empty step, which all ranks then make together. But a rank that
    // had no data cannot be kept in step with the others, so in that case it is told the end, and they skip the empty
    // step.
    const bool anyHadNoData = std::ranges::any_of(m_requests, hadNoData);
    registration.owesEmptyStep = !anyHadNoData && std::ranges::any_of(m_requests, &Request::isEndOfReader);
    registration.stepsBehind += anyHadNoData && isEndOfReader ? 1 : 0;
    registration.member->Merge();
    return registration.hasFinished = true;
}

bool MergeCoordinator::AnyRankIntends(Intent intent) const
{
    return std::ranges::count(m_requests, intent, &Request::intent) != 0;
}

bool MergeCoordinator::AllAgree() const
{
    return std::ranges::all_of(m_requests, [&first = m_requests.front()](const Request& request) {
        return request.intent == first.intent && (request.intent == Intent::Await || request.learner == first.learner);
    });
}

std::string MergeCoordinator::DescribeWait(size_t waitingRank, const std::string& activity) const
{
    const auto other = std::ranges::find_if(m_requests, [](const Request& r) { return r.intent != Intent::Await; });
    return fmt::format("rank {} is in {}, but rank {} goes on with {}", waitingRank, activity,
                       other - m_requests.begin(),
                       other->intent == Intent::Summary ? "SummarizeTrainingProgress" : "TrainMinibatch or Update");
}

void MergeCoordinator::Negotiate(const ProcessGroup& group, const Request& own, const char* activity)
{
    try
    {
        if (group.HasPeers())
            group.collectives->AllGatherInto(m_requests, own, group.WaitContextFor(Negotiating));
        else
            m_requests.assign(1, own);
    }
    catch (const std::runtime_error& error)
    {
        if (own.intent != Intent::Await)
            throw;
        ThrowRuntimeError("{} ({})", error.what(),
                          m_lastWait.empty() ? fmt::format("rank {} is in {}", group.Rank(), activity) : m_lastWait);
    }

    if (const auto giver = std::ranges::find_if(m_requests, &Request::isGivingUp);
        giver != m_requests.end() && !AllAgree())
    {
        const auto rank = static_cast<size_t>(giver - m_requests.begin());
        std::string awaited = activity;
        Broadcast(group, awaited, rank, Negotiating);
        ThrowRuntimeError("the ranks are out of step: {}", DescribeWait(rank, awaited));
    }

    for (const Registration& registration : m_registrations)
    {
        const auto isAsked = [&](Intent intent) {
            return std::ranges::any_of(m_requests, [&](const Request& r) {
                return r.intent == intent && r.learner == registration.learnerId;
            });
        };
        if (isAsked(Intent::Merge))
            registration.member->Merge();
        else if (isAsked(Intent::Await))
            registration.member->SynchronizeCounts();
    }
}
} // namespace lockstep
