// Named memory that the processes of one host share.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace lockstep
{
/// A new segment is all zeros. Returns null, with errno set, if it cannot be made or does not exist.
std::shared_ptr<std::byte> MapSegment(const std::string& name, size_t bytes, bool create);

/// The memory then lasts only as long as it is mapped, so a killed job leaves nothing behind.
void UnlinkSegment(const std::string& name);
} // namespace lockstep
