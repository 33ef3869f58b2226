// The interfaces that every transport implements.
#pragma once

#include "Collectives/Sums.h"
#include "Collectives/WaitContext.h"
#include "Tensor/Elements.h"

#include <atomic>
#include <map>
#include <span>
#include <vector>

namespace lockstep
{
/// Exchanges of one device's memory. All ranks make the same calls in the same order.
/// A call that cannot complete throws, and so does every later one.
class DeviceCollectives
{
public:
    virtual ~DeviceCollectives() = default;

    /// Begins to replace `data` with its sum over the ranks. Every rank gets the same bits, and so does a rerun.
    /// The memory belongs to the transport until FinishReductions returns.
    void StartAllReduce(void* data, size_t count, ReduceType type, const WaitContext& wait)
    {
        StartReduction({static_cast<std::byte*>(data), count * SizeOf(type), type, false, wait});
    }

    /// Likewise, but only the rank's own one of `data`'s equal slices gets its sums.
    void StartReduceScatter(void* data, size_t count, ReduceType type, const WaitContext& wait)
    {
        StartReduction({static_cast<std::byte*>(data), count * SizeOf(type), type, true, wait});
    }

    virtual void FinishReductions(const WaitContext& wait) = 0;

    // These first finish the sums that are under way.

    virtual void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait) = 0;

    /// `all` gets every rank's `own`, in rank order. `own` may be its own place in `all`.
    virtual void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait) = 0;

    /// Both have an equal block for each rank, and do not overlap. Block r of `outgoing` goes to rank r.
    virtual void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming,
                          const WaitContext& wait) = 0;

    bool HasFailed() const { return m_failed; }

    struct Reduction
    {
        std::byte* data;
        size_t bytes;
        ReduceType type;
        bool scatters;
        WaitContext wait;
    };

    virtual void StartReduction(const Reduction& reduction) = 0;

protected:
    void Disable(std::string reason) { m_error = std::move(reason); }

    [[noreturn]] void Fail(const std::string& message)
    {
        m_failed = true;
        Disable("the job has already failed: " + message);
        throw std::runtime_error(message);
    }

    void RequireUsable() const
    {
        if (!m_error.empty())
            throw std::runtime_error(m_error);
    }

    /// Runs `exchange`, and fails if it throws.
    void RunOrFail(const auto& exchange)
    {
        RequireUsable();
        try
        {
            exchange();
        }
        catch (const std::runtime_error& error)
        {
            Fail(error.what());
        }
    }

private:
    bool m_failed = false;
    std::string m_error;
};

enum class GpuRoute : uint8_t
{
    ThroughHost,
    Nccl,
    NcclIfPossible,
};

/// The reducer of host memory, which is also the job's control plane. Sums are in rank order, within each host and then
/// over the hosts, so every back end gives the same bits.
class Collectives : public DeviceCollectives
{
public:
    Collectives(size_t rank, size_t size) : m_rank(rank), m_size(size) {}

    size_t Rank() const { return m_rank; }
    size_t Size() const { return m_size; }

    virtual void Barrier(const WaitContext& wait) = 0;

    /// Ends this rank's part. Peers that still need it fail at once.
    virtual void Leave() { Disable(LeftMessage); }

    /// Says beforehand that some waits will have this timeout.
    virtual void ExpectTimeout(Seconds /*timeout*/) {}

    /// All ranks call it together, and get the same number, from 1.
    size_t NextLearnerId() { return ++m_learners; }

    /// Reuses the memory of `all`.
    template <typename T>
    void AllGatherInto(std::vector<T>& all, const T& own, const WaitContext& wait)
    {
        static_assert(std::is_trivially_copyable_v<T>);
        all.resize(m_size);
        AllGather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)), wait);
    }

    /// What this rank has sent to the others, without headers.
    size_t BytesSent() const { return m_bytesSent; }
    void CountSent(size_t bytes) { m_bytesSent += bytes; }

    /// For CollectivesFor.
    struct Gpus
    {
        GpuRoute route = GpuRoute::ThroughHost;
        std::map<unsigned, std::unique_ptr<DeviceCollectives>> byDevice;
    };
    Gpus& OnGpus() { return m_gpus; }

protected:
    static constexpr const char* LeftMessage = "this worker has left the job: nothing can be exchanged after Finalize";

private:
    size_t m_rank;
    size_t m_size;
    std::atomic<size_t> m_bytesSent = 0;
    size_t m_learners = 0;
    Gpus m_gpus;
};
} // namespace lockstep
