// Truncated back-propagation. A minibatch has size / length slots, each of which runs through one sequence after
// another, `length` steps at a time. Every worker follows all slots, and slot s belongs to rank s mod N.
#pragma once

#include "Readers/Share.h"

#include <optional>

namespace lockstep
{
class Slots
{
public:
    bool IsEmpty() const;

    /// Takes sequences from the cursor as the slots run low.
    Share Deal(Timeline& timeline, Cursor& cursor, const ShareRequest& request, size_t length);

    void SaveTo(CNTK::Dictionary& state) const;

    /// A trainer restores its recurrent state only in a job of the same size. In another, the sequences that were open
    /// go on as if they began there.
    static Slots RestoredFrom(const CNTK::Dictionary& state, Window& window, const Cursor& cursor);

    bool operator==(const Slots&) const = default;

private:
    struct Remainder
    {
        Sequence sequence;
        size_t stepsDone = 0;
        bool endsSweep = false;
        std::optional<size_t> predecessor{}; // Where its last piece was in its worker's previous share.

        bool operator==(const Remainder&) const = default;
    };

    using Queue = std::vector<Remainder>;

    void BeginAfresh();
    void Resize(size_t count);
    void Fill(Queue& slot, Timeline& timeline, Cursor& cursor, size_t length);

    std::vector<Queue> m_slots;
    Queue m_waiting; // From slots that a smaller minibatch has done away with.
    size_t m_stepsDealt = 0;
    size_t m_workers = 0; // Among whom the previous minibatch was shared.
};
} // namespace lockstep
