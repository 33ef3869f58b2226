// The positions of a minibatch's samples in the reader's global order, which does not depend on the number of ranks.
#pragma once

#include "Base/Arithmetic.h"

#include <vector>

namespace lockstep
{
struct SampleOrigin
{
    Range minibatch;               ///< The positions that the whole minibatch covers, over all workers.
    std::vector<size_t> positions; ///< The position of the first sample of each of this worker's sequences.

    /// Used only for truncated sequences, and otherwise empty. For each sequence that continues from the previous
    /// minibatch, this is its index among this worker's sequences in that minibatch.
    std::vector<size_t> predecessors{};

    bool isLast = false; ///< Whether the source has no minibatch after this one.
};
} // namespace lockstep
