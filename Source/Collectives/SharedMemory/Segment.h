// Named POSIX shared memory, in /dev/shm.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace lockstep
{
/// Maps the segment `name`. With `create`, the segment must not exist yet, and starts as zeros. Returns null and sets
/// errno on failure.
std::shared_ptr<std::byte> MapSegment(const std::string& name, size_t bytes, bool create);

/// Removes the segment's name. The memory then lasts only while it is mapped, so a killed job leaves nothing behind.
void UnlinkSegment(const std::string& name);
} // namespace lockstep
