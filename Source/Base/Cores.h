// Dividing a host's cores among its ranks, to decide how many threads each should run.
#pragma once

#include <bitset>
#include <cstddef>
#include <span>

namespace lockstep
{
using CoreSet = std::bitset<1024>;

/// Returns the cores that this process may run on, which is its CPU affinity.
CoreSet OwnCores();

/// Returns the thread count for a rank that may run on the cores `own`. `ranksOnHost` has the cores of every rank on
/// the host, including this one. A core that k ranks share counts as 1/k, and the result is at least 1.
size_t FairThreadCount(const CoreSet& own, std::span<const CoreSet> ranksOnHost);
} // namespace lockstep
