// Large memory that all the ranks of a host work on in place.
#pragma once

#include "Collectives/Collectives.h"

#include <memory>

namespace lockstep
{
/// All ranks call it together, and get the same zeros, or all get null. A page costs nothing until it is used.
/// The memory is not bound by the size of /dev/shm, and lasts as long as any rank holds it.
std::shared_ptr<std::byte> ShareRegion(Collectives& ranks, size_t bytes, const WaitContext& wait);

/// Says that this rank will pass over a part of a region in every step, which is quicker on huge pages.
void PreferHugePages(std::span<std::byte> part);
} // namespace lockstep
