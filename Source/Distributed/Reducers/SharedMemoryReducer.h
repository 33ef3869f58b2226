// The sum and the update in one pass, for ranks that are all on one host.
#pragma once

#include "Distributed/Communicators/Communicator.h"
#include "Distributed/NonFiniteCheck.h"

namespace lockstep
{
/// Every rank's buckets, and one copy of the learner's state, are in memory that all the ranks see. Each rank owns a
/// slice of the weights. In a step:
///
/// 1. The ranks meet, which says that their gradients are complete.
/// 2. Each sums its slice straight from all the buckets, updates it, and leaves the new weights in the others' buckets.
/// 3. They meet again, and each copies the other slices' weights from its own buckets.
///
/// Only between the two meetings does a rank touch another's buckets or write the state. So at any other time each can
/// read the whole state without the others.
class SharedUpdate
{
public:
    /// All ranks call it together, before `gradients` hold anything. It moves them into the shared memory, or returns
    /// null on all ranks if there is none. The learner remembers `stateBlocks` numbers for each weight.
    static std::unique_ptr<SharedUpdate> TryFor(const ProcessGroup& group, GradientBuckets& gradients,
                                                size_t stateBlocks);

    SharedUpdate(ProcessGroup group, GradientBuckets& gradients, size_t stateBlocks, std::shared_ptr<std::byte> memory);

    /// For each parameter, its whole state and the elements that this rank owns.
    const std::vector<std::shared_ptr<Storage>>& State() const { return m_state; }
    const std::vector<Range>& OwnElements() const { return m_own; }

    /// True only the first time, when the state is still all zeros.
    bool TakeFreshState() { return std::exchange(m_isStateFresh, false); }

    /// Step 2, with a call for all of each parameter.
    void UpdateOwnSlice(std::span<const UpdateCall> calls);

    /// Step 3. It also reports a non-finite gradient that any rank has met.
    void CollectWeights(std::span<const UpdateCall> calls, NonFiniteCheck& watch, const WaitContext& wait);

private:
    struct Finding
    {
        size_t rank = SIZE_MAX;
        size_t parameter = 0;

        auto operator<=>(const Finding&) const = default;
    };

    ProcessGroup m_group;
    std::shared_ptr<std::byte> m_memory;
    std::vector<std::shared_ptr<Storage>> m_state;
    std::vector<Range> m_own;
    std::vector<void*> m_gradients; // For each parameter, those of each rank.
    size_t m_bytesSentInStep = 0;
    Finding m_finding;
    std::vector<Finding> m_findings;
    bool m_isStateFresh = true;
};
} // namespace lockstep
