// The interfaces that every transport implements.
#pragma once

#include "Collectives/Patience.h"
#include "Tensor/Elements.h"

#include <span>
#include <vector>

namespace lockstep
{
/// Sums and broadcasts of one device's memory. All ranks make the same calls in the same order.
/// A call that cannot complete throws, and so does every later one.
class Reducer
{
public:
    virtual ~Reducer() = default;

    /// Begins to replace `data` with its sum over the ranks. Every rank gets the same bits, and so does a rerun.
    /// The memory belongs to the transport until FinishAllReduces returns.
    virtual void StartAllReduce(void* data, size_t count, DataType element, const Patience& patience) = 0;
    virtual void FinishAllReduces(const Patience& patience) = 0;

    virtual void Broadcast(std::span<std::byte> data, size_t root, const Patience& patience) = 0;

    bool HasFailed() const { return m_failed; }

protected:
    struct Reduction
    {
        void* data;
        size_t count;
        DataType element;
    };

    void RefuseFromNowOn(std::string reason) { m_refusal = std::move(reason); }

    [[noreturn]] void Fail(const std::string& message)
    {
        m_failed = true;
        RefuseFromNowOn("the job has already failed: " + message);
        throw std::runtime_error(message);
    }

    void RequireUsable() const
    {
        if (!m_refusal.empty())
            throw std::runtime_error(m_refusal);
    }

private:
    bool m_failed = false;
    std::string m_refusal;
};

/// The reducer of host memory, which is also the job's control plane.
class Collectives : public Reducer
{
public:
    Collectives(size_t rank, size_t size) : m_rank(rank), m_size(size) {}

    size_t Rank() const { return m_rank; }
    size_t Size() const { return m_size; }

    /// `all` gets every rank's `own`, in rank order.
    virtual void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience) = 0;
    virtual void Barrier(const Patience& patience) = 0;

    /// Ends this rank's part. Where the transport can tell them, peers that still wait for it fail at once.
    virtual void Leave() { RefuseFromNowOn("this worker has left the job: nothing can be exchanged after Finalize"); }

    /// Reuses the memory of `all`.
    template <typename T>
    void AllGatherInto(std::vector<T>& all, const T& own, const Patience& patience)
    {
        static_assert(std::is_trivially_copyable_v<T>);
        all.resize(m_size);
        AllGather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)), patience);
    }

private:
    size_t m_rank;
    size_t m_size;
};
} // namespace lockstep
