// System V shared memory that has no name and ends with its last user, so that a killed job leaves nothing behind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lockstep
{
/// Segments are mapped at a multiple of this size.
constexpr size_t HugePageBytes = size_t{2} << 20;

/// What another process needs in order to attach a segment.
struct SegmentHandle
{
    uint64_t ipcNamespace = 0; ///< An id is valid only within one IPC namespace.
    int64_t id = -1;
};

/// Maps a new segment of zeros, and sets `handle`. Returns null and sets errno on failure.
std::shared_ptr<std::byte> CreateSegment(size_t bytes, SegmentHandle& handle);

/// Maps a segment that another process has created and still maps. Returns null and sets errno on failure.
std::shared_ptr<std::byte> AttachSegment(const SegmentHandle& handle, size_t bytes);
} // namespace lockstep
