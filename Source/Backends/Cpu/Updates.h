#pragma once

#include "Backends/Backend.h"

namespace lockstep::cpu
{
void Update(const UpdateCall& call);

/// The same, and returns whether the gradient was finite, which costs no pass of its own.
bool UpdateAndCheck(const UpdateCall& call);

/// The gradients that one or more ranks have for all of a parameter, in rank order.
struct RankGradients
{
    std::span<void* const> ofRank;
    size_t ownRank = 0;
};

/// One pass over some `elements` of a call: it sums the ranks' gradients in place of the call's, applies the rule, and
/// leaves the new weights where the other ranks' gradients were. Returns the lowest rank with a non-finite gradient.
/// With several ranks, the call must need no sum over its elements.
std::optional<size_t> SumAndUpdate(const UpdateCall& call, Range elements, const RankGradients& gradients);
} // namespace lockstep::cpu
