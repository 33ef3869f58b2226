// Where a reader's samples lie in its order, which is the same at any rank count.
#pragma once

#include "Base/Arithmetic.h"

#include <vector>

namespace lockstep
{
struct SampleOrigin
{
    Range minibatch;               ///< The positions of the whole minibatch, over all workers.
    std::vector<size_t> positions; ///< Of the first sample of each sequence in this worker's share.

    /// If it is not empty: for each sequence that continues, its index in this worker's previous share.
    std::vector<size_t> predecessors{};

    bool isLast = false; ///< Whether the source has no minibatch after this one.
};
} // namespace lockstep
