// What a rank is doing. Ranks compare this before they use each other's data, so a mismatch is an error with a name.
#pragma once

#include "Collectives/Sums.h"
#include "Collectives/WaitContext.h"

#include <array>

namespace lockstep
{
struct Call
{
    enum class Kind : uint8_t
    {
        AllReduce,
        ReduceScatter,
        Broadcast,
        AllGather,
        AllToAll,
        Barrier,
    };

    Call() = default;

    /// `variant` is the summand of a sum, or the root of a broadcast.
    Call(Kind kind, size_t bytes, const WaitContext& wait, size_t variant = 0);

    /// Throws unless the two ranks can go on together.
    void RequireSame(size_t rank, const Call& other, size_t otherRank) const;

    size_t bytes = 0;
    size_t step = 0;
    size_t learner = 0;

    /// Tells one subgroup from another.
    size_t group = 0;
    uint32_t variant = 0;
    Kind kind = Kind::Barrier;
    std::array<char, 67> activity{};
};
} // namespace lockstep
