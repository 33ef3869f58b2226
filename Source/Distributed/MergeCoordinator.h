// Under block momentum the ranks take different numbers of steps. This lets them agree on what to do together next.
#pragma once

#include "Distributed/ProcessGroup.h"

namespace lockstep
{
/// A rank that needs the others announces its intent in an all-gather, round after round, until all ranks announce the
/// same. Meanwhile it takes part in every merge that another rank asks for. All the learners of a process group share
/// these rounds, so the order in which the ranks reach their merges does not matter.
class MergeCoordinator
{
public:
    /// A learner whose ranks merge their models. All ranks call these two functions together.
    class Member
    {
    public:
        virtual ~Member() = default;
        virtual void Merge() = 0;

        /// Gives all ranks the same counts of samples, minibatches and sweeps.
        virtual void SynchronizeCounts() = 0;
    };

    /// Returns the group's coordinator, and makes it if there is none.
    static std::shared_ptr<MergeCoordinator> Of(const ProcessGroup& group);

    /// Call this before any other collective work. It returns when all ranks have called it, and does nothing unless a
    /// member is training. If `counting` is given, all ranks get the same counts for that member, so that they agree on
    /// whether a checkpoint or a validation is due.
    static void Await(const ProcessGroup& group, const char* activity, const Member* counting = nullptr);

    /// `learnerId` must be the same on all ranks. Joining a second time does nothing.
    void Join(Member& member, size_t learnerId);
    void Leave(const Member& member);

    /// Returns false if the step must be skipped. In a loop of a fixed length, a rank whose data ended early makes its
    /// remaining, empty steps after the last merge, when the other ranks have already finished theirs.
    bool BeginStep(const Member& member, bool isAtEnd);

    /// Asks the other ranks for a merge, and carries it out.
    void Merge(const ProcessGroup& group, const Member& member);

    /// Returns true if all ranks have come for the summary, and false as soon as another rank waits for something else.
    bool AwaitSummary(const ProcessGroup& group, const Member& member);

    /// Announces that this rank's data has ended. Returns true once the data of all ranks has ended and the last block
    /// is merged. Returns false if another rank is in Await, so that this rank's program can make the matching call.
    /// `isEndOfReader` says that the data has ended with a reader's last minibatch, rather than with an empty one.
    bool Finish(const ProcessGroup& group, const Member& member, bool isEndOfReader);

    /// Returns whether training has finished on some rank's last minibatch. That rank's program has not been told, and
    /// may go on to an empty step. All ranks must then go on too, so that they make that step together.
    bool OwesEmptyStep(const Member& member) { return RegistrationOf(member).owesEmptyStep; }

private:
    enum class Intent : size_t // NOLINT(performance-enum-size): a Request has no padding
    {
        Merge,
        Summary,
        Finish,
        Await,
    };

    struct Request
    {
        Intent intent;
        size_t learner;
        size_t steps = 0;
        size_t isEndOfReader = 0;
        size_t isGivingUp = 0;
    };

    struct Registration
    {
        Member* member;
        size_t learnerId;
        bool hasFinished = false;
        bool owesEmptyStep = false;
        size_t steps = 0;       ///< The steps since the member last finished.
        size_t stepsBehind = 0; ///< How many empty steps BeginStep still has to skip.
    };

    Registration& RegistrationOf(const Member& member);
    void AwaitAll(const ProcessGroup& group, const char* activity, const Member* counting);

    /// Says which rank kept `waitingRank` waiting in the last round.
    std::string DescribeWait(size_t waitingRank, const std::string& activity) const;

    /// Runs one round, and the merges that it asks for. `activity` is what a rank in Await is waiting to do.
    void Negotiate(const ProcessGroup& group, const Request& own, const char* activity = "");
    bool AnyRankIntends(Intent intent) const;
    bool AllAgree() const;

    std::vector<Registration> m_registrations;
    std::vector<Request> m_requests;
    size_t m_steps = 0;
    std::string m_lastWait;
};
} // namespace lockstep
