// A simulated NCCL communicator, which exchanges data through shared memory.
#pragma once

#include "Collectives/Gpu/GpuCommunicator.h"
#include "Collectives/SharedMemory/Segment.h"
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"
#include "Memory.h"
#include "Settings.h"
#include "Streams.h"

#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <utility>

namespace simulated
{
class Communicator final : public lockstep::GpuCommunicator
{
public:
    Communicator(Streams& streams, const Memory& memory, Counters& counters)
        : m_streams(streams), m_memory(memory), m_counters(counters)
    {
        streams.RunWhenIdle();
    }

    Id NewId() override
    {
        Id id{};
        lockstep::SegmentHandle handle;
        m_segment = lockstep::CreateSegment(Bytes(), handle);
        std::memcpy(id.data(), &handle, sizeof handle);
        return id;
    }

    void Connect(const Id& id, size_t rank, size_t size) override
    {
        lockstep::SegmentHandle handle;
        std::memcpy(static_cast<void*>(&handle), id.data(), sizeof handle);
        if (rank != 0)
            m_segment = lockstep::AttachSegment(handle, Bytes());
        if (!m_segment || size > MostRanks)
            throw std::runtime_error("the simulated ring cannot connect");
        m_peers = std::make_unique<lockstep::SharedMemoryCollectives>(rank, size, m_segment, [this](size_t /*rank*/) {
            ThrowIfAborted();
            return false;
        });
        m_peers->Barrier(TestWait);
    }

    void AllReduce(void* data, size_t count, lockstep::ReduceType type) override
    {
        DeferSum({Real(data), count * SizeOf(type), type, false, TestWait});
    }

    void ReduceScatter(const void* all, void* own, size_t count, lockstep::ReduceType type) override
    {
        const size_t bytes = count * SizeOf(type);
        if (Real(own) != Real(all) + m_peers->Rank() * bytes)
            throw std::logic_error("the slice is not the rank's own");
        DeferSum({Real(all), bytes * m_peers->Size(), type, true, TestWait});
    }

    void AllGather(const void* own, void* all, size_t ownBytes) override
    {
        Defer([=, this, own = Real(own), all = Real(all)] {
            m_peers->AllGather({own, ownBytes}, {all, ownBytes * m_peers->Size()}, TestWait);
        });
    }

    void AllToAll(const std::byte* outgoing, std::byte* incoming, size_t blockBytes) override
    {
        Defer([this, from = Real(outgoing), to = Real(incoming), bytes = blockBytes * m_peers->Size()] {
            m_peers->AllToAll({from, bytes}, {to, bytes}, TestWait);
        });
    }

    void Broadcast(void* data, size_t bytes, size_t root) override
    {
        Defer([=, this, real = Real(data)] { m_peers->Broadcast({real, bytes}, root, TestWait); });
    }

    // As with a non-blocking NCCL communicator, a call is reported as in progress at first, and is only later queued in
    // the stream.
    bool IsReady() override
    {
        if (m_pollsLeft == 0)
            return true;
        if (--m_pollsLeft == 0)
            m_streams.Enqueue(Stream::Communication, std::exchange(m_deferred, nullptr));
        return m_pollsLeft == 0;
    }

    void Abort() override { m_isAborted = true; }

private:
    struct Aborted
    {
    };

    static constexpr size_t MostRanks = 8;
    static constexpr lockstep::WaitContext TestWait{lockstep::Seconds(200), "the simulated ring"};

    static size_t Bytes() { return lockstep::SharedMemoryCollectives::BytesFor(MostRanks); }

    void ThrowIfAborted() const
    {
        if (m_isAborted)
            throw Aborted();
    }

    std::byte* Real(const void* data) const { return static_cast<std::byte*>(m_memory.Resolve(data)); }

    void DeferSum(const lockstep::DeviceCollectives::Reduction& sum)
    {
        ++m_counters.sums;
        Defer([this, sum] {
            for (; Setting("SIMULATED_HUNG_RANK") == std::to_string(m_peers->Rank()); std::this_thread::yield())
                ThrowIfAborted();
            m_peers->StartReduction(sum);
            m_peers->FinishReductions(TestWait);
        });
    }

    void Defer(const std::function<void()>& work)
    {
        if (m_pollsLeft != 0)
            throw std::logic_error("a call was made while the last one was in progress");
        m_pollsLeft = 2;
        m_deferred = [this, work] {
            try
            {
                ThrowIfAborted();
                work();
            }
            catch (const Aborted&)
            {
                return;
            }
        };
    }

    Streams& m_streams;
    const Memory& m_memory;
    Counters& m_counters;
    std::shared_ptr<std::byte> m_segment;
    std::unique_ptr<lockstep::Collectives> m_peers;
    std::function<void()> m_deferred;
    int m_pollsLeft = 0;
    std::atomic<bool> m_isAborted = false;
};
} // namespace simulated
