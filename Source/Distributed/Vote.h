// Lets ranks find out whether their digests are equal from an all-reduce that they make anyway.
#pragma once

#include "Base/Digest.h"

namespace lockstep
{
/// A vote consists of doubles, which the all-reduce adds up. The sums give the variance of the digests, so that every
/// rank comes to the same result, even one that did not vote. A default Vote abstains.
struct Vote
{
    double voters = 0;
    double sum = 0;
    double squares = 0;

    /// Only 18 bits of the digest are used, which keeps the sums exact for 65536 ranks. `step` must be the same on all
    /// ranks. It picks other bits each time, so that a difference that one vote misses shows in the next.
    static Vote For(uint64_t digest, size_t step)
    {
        const auto number = static_cast<double>(Mix(digest, step) >> 46);
        return {1, number, number * number};
    }

    Vote& operator+=(const Vote& other)
    {
        return *this = {voters + other.voters, sum + other.sum, squares + other.squares};
    }

    bool IsUnanimous() const { return voters == 0 || squares == sum / voters * sum; }
};
} // namespace lockstep
