// How ranks that take their steps apart, under block momentum, agree on what to do together next.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Lockstep/Learners.h"

namespace lockstep
{
/// A rank that needs the others says what for, round after round, until they come. Meanwhile it takes part in every
/// merge that one of them asks for. All the learners of a group share these rounds, so it does not matter in which
/// order the ranks reach their merges.
class MergeCoordinator
{
public:
    class Member
    {
    public:
        virtual ~Member() = default;

        /// All ranks call these together. After the second they have the same counts.
        virtual void Merge() = 0;
        virtual void LevelCounts() = 0;
    };

    static std::shared_ptr<MergeCoordinator> Of(const ProcessGroup& group);

    /// Comes before any other work that the ranks do together, and returns when all have come to some. It does nothing
    /// unless a member is training. If `counting` is a member, what is due by its counts here becomes due everywhere.
    static void Await(const ProcessGroup& group, const char* activity, const CNTK::Learner* counting = nullptr);

    /// The number is the same on all ranks. Joining again does nothing.
    void Join(Member& member, size_t number);
    void Leave(const Member& member);

    /// Returns false for an empty step that the other ranks made before they all finished.
    bool BeginStep(const Member& member, bool isAtEnd);

    void Merge(const ProcessGroup& group, const Member& member);

    /// Returns whether all ranks have come. It gives up if another waits for something else.
    bool MeetForSummary(const ProcessGroup& group, const Member& member);

    /// Says that this rank's data has ended. Returns true once that of all has and the last block is merged, or false
    /// if a rank awaits this one, whose program must then get its turn.
    bool Finish(const ProcessGroup& group, const Member& member);

private:
    enum class Wish : size_t // NOLINT(performance-enum-size): a Request has no padding
    {
        Merge,
        Summary,
        Finish,
        Await,
    };

    struct Request
    {
        Wish wish;
        size_t learner;
        size_t steps = 0;
        size_t isGivingUp = 0;
    };

    struct Seat
    {
        Member* member;
        size_t number;
        bool hasFinished = false;
        size_t steps = 0; ///< Since it last finished.
        size_t stepsBehind = 0;
    };

    Seat& SeatOf(const Member& member);
    void AwaitAll(const ProcessGroup& group, const char* activity, const Member* counting);

    /// Says who kept an awaiting rank waiting in the last round.
    std::string Absence(size_t waitingRank, const std::string& activity) const;

    /// One round. `activity` is what an awaiting rank waits to do.
    void Hold(const ProcessGroup& group, const Request& own, const char* activity = "");
    bool AnyoneWishes(Wish wish) const;
    bool AllAgree() const;

    std::vector<Seat> m_seats;
    std::vector<Request> m_requests;
    size_t m_steps = 0;
    std::string m_lastAbsence;
};
} // namespace lockstep
