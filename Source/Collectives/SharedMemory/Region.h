// A large region of shared memory, which all the ranks of a host read and write in place.
#pragma once

#include "Collectives/Collectives.h"

#include <memory>

namespace lockstep
{
/// Maps the same zero-filled memory into all ranks, which must call this together. If any rank cannot map it, or
/// `ranks` does not use shared memory, they all get null. Pages are allocated when first used, and do not count against
/// the size of /dev/shm. The memory lasts as long as any rank holds it.
std::shared_ptr<std::byte> ShareRegion(Collectives& ranks, size_t bytes, const WaitContext& wait);

/// Asks the kernel to back a part of a region with huge pages. Call it for memory that this rank reads in every step.
void PreferHugePages(std::span<std::byte> part);
} // namespace lockstep
