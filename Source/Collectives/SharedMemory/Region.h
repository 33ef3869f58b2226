// A large region of shared memory, which all the ranks of a host read and write in place.
#pragma once

#include "Collectives/Collectives.h"

#include <memory>
#include <string_view>

namespace lockstep
{
/// Maps the same zero-filled memory into all ranks, which must be on one host and call this together. Pages are
/// allocated when first used, and do not count against the size of /dev/shm. The memory lasts as long as any rank holds
/// it. If any rank cannot map it, they all get null, and a warning begins with `consequence`.
std::shared_ptr<std::byte> ShareSegment(Collectives& ranks, size_t bytes, std::string_view consequence,
                                        const WaitContext& wait);

/// Shares a segment of whole huge pages for the ranks' update. Returns null unless `ranks` uses shared memory.
std::shared_ptr<std::byte> ShareRegion(Collectives& ranks, size_t bytes, const WaitContext& wait);

/// Asks the kernel to back a part of a region with huge pages. Call it for memory that this rank reads in every step.
void PreferHugePages(std::span<std::byte> part);
} // namespace lockstep
