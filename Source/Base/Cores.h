// How many threads a rank should run.
#pragma once

#include <bitset>
#include <cstddef>
#include <span>

namespace lockstep
{
using CoreSet = std::bitset<1024>;

/// The cores that this process may run on.
CoreSet OwnCores();

/// A core that k of the host's ranks may run on counts as 1/k. The result is at least 1.
size_t FairThreadCount(const CoreSet& own, std::span<const CoreSet> ranksOnHost);
} // namespace lockstep
