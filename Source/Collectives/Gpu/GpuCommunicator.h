// What a driver does in its communication stream: NCCL, as a non-blocking communicator.
#pragma once

#include "Collectives/Sums.h"

#include <array>

namespace lockstep
{
/// After Connect or an exchange, nothing else may be done until IsReady. Only then is the work in the stream.
class GpuCommunicator
{
public:
    using Id = std::array<std::byte, 128>;

    virtual ~GpuCommunicator() = default;

    /// One rank makes it, and all connect with it.
    virtual Id NewId() = 0;
    virtual void Connect(const Id& id, size_t rank, size_t size) = 0;

    virtual void AllReduce(void* data, size_t count, ReduceType type) = 0;

    /// `own` is the rank's own `count` elements of `all`.
    virtual void ReduceScatter(const void* all, void* own, size_t count, ReduceType type) = 0;
    virtual void AllGather(const void* own, void* all, size_t ownBytes) = 0;
    virtual void AllToAll(const std::byte* outgoing, std::byte* incoming, size_t blockBytes) = 0;
    virtual void Broadcast(void* data, size_t bytes, size_t root) = 0;

    /// Throws if the ring has failed, as it may long after a call.
    virtual bool IsReady() = 0;

    /// Ends the work that is waiting for peers, and the ring with it.
    virtual void Abort() = 0;
};
} // namespace lockstep
