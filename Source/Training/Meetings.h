// How ranks that take their steps apart, under block momentum, agree on what to do together next.
#pragma once

#include "Training/Communicator.h"

namespace lockstep
{
/// A rank that needs the others says what for, round after round, until they come. Meanwhile it takes part in every
/// merge that one of them asks for. All the learners of a team share these rounds, so it does not matter in which order
/// the ranks reach their merges.
class Meetings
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

    static std::shared_ptr<Meetings> Of(const Team& team);

    /// Comes before any other work that the ranks do together, and returns when all have come to some. Without
    /// members it does nothing.
    static void Await(const Team& team, const char* activity);

    /// All ranks join their members in the same order. Joining again does nothing.
    void Join(Member& member);
    void Leave(const Member& member);

    void NoteStep(const Member& member, bool goesOn);

    void Merge(const Team& team, const Member& member);

    /// Returns whether all ranks have come. It gives up if another waits for something else.
    bool MeetForSummary(const Team& team, const Member& member);

    /// Says that this rank's data has ended. Returns true once that of all has and the last block is merged, or false
    /// if a rank awaits this one, whose program must then get its turn.
    bool Finish(const Team& team, const Member& member);

    /// Whether all have finished, and nothing has happened since.
    bool HasFinished(const Member& member) const { return m_seats[SeatOf(member)].hasFinished; }

private:
    enum class Wish : size_t // NOLINT(performance-enum-size): a Request has no padding
    {
        Merge,
        Summary,
        Finish,
        Await,
        Despair,
    };

    struct Request
    {
        Wish wish;
        size_t seat;

        bool operator==(const Request&) const = default;
    };

    struct Seat
    {
        Member* member;
        bool hasFinished = false;
    };

    size_t SeatOf(const Member& member) const;

    /// One round. `activity` is what an awaiting rank waits to do.
    void Hold(const Team& team, const Request& own, const char* activity = "");
    bool AnyoneWishes(Wish wish) const;
    bool AllAgree() const;

    std::vector<Seat> m_seats;
    std::vector<Request> m_requests;
    size_t m_steps = 0;
};
} // namespace lockstep
