#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include "Base/Arithmetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

namespace lockstep
{
namespace
{
constexpr size_t MailboxBytes = size_t{256} << 10;
constexpr size_t CacheLine = 64;

// Up to here, a second round costs more than having every rank add up everything.
constexpr size_t SmallReductionBytes = 4096;
} // namespace

// Ranks compare these, so that a mismatch is an error instead of garbage.
struct SharedMemoryCollectives::Call
{
    enum class Kind : uint8_t
    {
        FloatSum,
        DoubleSum,
        Broadcast,
        AllGather,
        Barrier,
    };

    Kind kind;
    size_t bytes;

    bool operator==(const Call&) const = default;

    std::string Describe() const
    {
        constexpr std::array names{"a sum of floats", "a sum of doubles", "a broadcast", "a gather", "a barrier"};
        return fmt::format("{} ({} bytes)", names.at(static_cast<size_t>(kind)), bytes);
    }
};

// One rank's part of the memory, which only that rank writes.
struct SharedMemoryCollectives::Post
{
    alignas(CacheLine) uint64_t roundsEntered;
    uint64_t hasLeft;
    std::array<Call, 2> calls;
    alignas(CacheLine) std::array<std::array<std::byte, MailboxBytes>, 2> mailboxes;
};

size_t SharedMemoryCollectives::BytesFor(size_t ranks)
{
    return ranks * sizeof(Post);
}

SharedMemoryCollectives::SharedMemoryCollectives(size_t rank, size_t size, std::shared_ptr<std::byte> memory,
                                                 std::function<void()> whileIdle)
    : Collectives(rank, size), m_memory(std::move(memory)), m_whileIdle(std::move(whileIdle))
{
}

SharedMemoryCollectives::Post& SharedMemoryCollectives::PostOf(size_t rank) const
{
    return reinterpret_cast<Post*>(m_memory.get())[rank];
}

std::byte* SharedMemoryCollectives::Outbox() const
{
    RequireUsable();
    return PostOf(Rank()).mailboxes[(m_round + 1) % 2].data();
}

const std::byte* SharedMemoryCollectives::Inbox(size_t rank) const
{
    return PostOf(rank).mailboxes[m_round % 2].data();
}

void SharedMemoryCollectives::CompleteRound(const Call& call, const Patience& patience)
{
    RequireUsable();
    Post& own = PostOf(Rank());
    own.calls[++m_round % 2] = call;
    std::atomic_ref(own.roundsEntered).store(m_round, std::memory_order_release);

    Waiter waiter(patience);
    for (size_t rank = 0; rank < Size(); ++rank)
    {
        WaitFor(rank, waiter, patience);
        if (const Call& theirs = PostOf(rank).calls[m_round % 2]; theirs != call)
            Fail(fmt::format("the ranks are out of step in {}: rank {} is in {}, but rank {} is in {}",
                             patience.activity, Rank(), call.Describe(), rank, theirs.Describe()));
    }
}

void SharedMemoryCollectives::WaitFor(size_t rank, Waiter& waiter, const Patience& patience)
{
    const auto isLate = [&](size_t peer) {
        return std::atomic_ref(PostOf(peer).roundsEntered).load(std::memory_order_acquire) < m_round;
    };
    while (isLate(rank))
    {
        if (std::atomic_ref(PostOf(rank).hasLeft).load(std::memory_order_acquire) != 0 && isLate(rank))
            Fail(fmt::format("rank {} has left the job, but is needed in {}", rank, patience.activity));
        if (!waiter.Pause())
        {
            std::vector<size_t> late{rank};
            for (size_t peer = rank + 1; peer < Size(); ++peer)
                if (isLate(peer))
                    late.push_back(peer);
            Fail(fmt::format("{}, waiting for rank {}", patience.TimeoutMessage(), fmt::join(late, ", ")));
        }
        if (waiter.IsSleeping() && m_whileIdle)
            m_whileIdle();
    }
}

void SharedMemoryCollectives::StartAllReduce(void* data, size_t count, DataType element, const Patience& /*patience*/)
{
    RequireUsable();
    if (Size() > 1)
        m_reductions.push_back({data, count, element});
}

void SharedMemoryCollectives::FinishAllReduces(const Patience& patience)
{
    for (const Reduction& reduction : m_reductions)
        WithElementType(reduction.element, [&]<typename T> {
            const std::span all(static_cast<T*>(reduction.data), reduction.count);
            const Call call{sizeof(T) == sizeof(float) ? Call::Kind::FloatSum : Call::Kind::DoubleSum,
                            all.size_bytes()};
            constexpr size_t chunk = MailboxBytes / sizeof(T);
            for (size_t begin = 0; begin < all.size(); begin += chunk)
                AllReduceChunk(all.subspan(begin, std::min(chunk, all.size() - begin)), call, patience);
        });
    m_reductions.clear();
}

// Each rank adds up one slice, always in rank order, and then collects the other slices.
template <typename T>
void SharedMemoryCollectives::AllReduceChunk(std::span<T> chunk, const Call& call, const Patience& patience)
{
    const bool isSmall = chunk.size_bytes() <= SmallReductionBytes;
    const auto sliceOf = [&](size_t rank) { return PartOf(chunk.size(), rank, Size(), CacheLine / sizeof(T)); };
    const auto inbox = [&](size_t rank) { return reinterpret_cast<const T*>(Inbox(rank)); };
    const auto copy = [](const T* from, Range range, T* to) {
        std::copy(from + range.begin, from + range.end, to + range.begin);
    };

    for (size_t rank = 0; rank < Size(); ++rank)
        if (rank != Rank() || isSmall)
            copy(chunk.data(), sliceOf(rank), reinterpret_cast<T*>(Outbox()));
    CompleteRound(call, patience);

    const Range slice = isSmall ? Range{0, chunk.size()} : sliceOf(Rank());
    const auto termsOf = [&](size_t rank) { return rank == Rank() ? chunk.data() : inbox(rank); };
    auto* sums = reinterpret_cast<T*>(Outbox());
    for (size_t rank = 1; rank < Size(); ++rank)
    {
        const T* soFar = rank == 1 ? termsOf(0) : sums;
        const T* terms = termsOf(rank);
#pragma omp simd
        for (size_t i = slice.begin; i < slice.end; ++i)
            sums[i] = soFar[i] + terms[i];
    }
    copy(sums, slice, chunk.data());
    if (isSmall)
        return;

    CompleteRound(call, patience);
    for (size_t rank = 0; rank < Size(); ++rank)
        if (rank != Rank())
            copy(inbox(rank), sliceOf(rank), chunk.data());
}

void SharedMemoryCollectives::Broadcast(std::span<std::byte> data, size_t root, const Patience& patience)
{
    for (size_t begin = 0; begin < data.size(); begin += MailboxBytes)
    {
        const size_t bytes = std::min(MailboxBytes, data.size() - begin);
        if (Rank() == root)
            std::copy_n(data.data() + begin, bytes, Outbox());
        CompleteRound({Call::Kind::Broadcast, data.size()}, patience);
        if (Rank() != root)
            std::copy_n(Inbox(root), bytes, data.data() + begin);
    }
}

void SharedMemoryCollectives::AllGather(std::span<const std::byte> own, std::span<std::byte> all,
                                        const Patience& patience)
{
    for (size_t begin = 0; begin < own.size(); begin += MailboxBytes)
    {
        const size_t bytes = std::min(MailboxBytes, own.size() - begin);
        std::copy_n(own.data() + begin, bytes, Outbox());
        CompleteRound({Call::Kind::AllGather, own.size()}, patience);
        for (size_t rank = 0; rank < Size(); ++rank)
            std::copy_n(Inbox(rank), bytes, all.data() + rank * own.size() + begin);
    }
}

void SharedMemoryCollectives::Barrier(const Patience& patience)
{
    CompleteRound({Call::Kind::Barrier, 0}, patience);
}

void SharedMemoryCollectives::Leave()
{
    std::atomic_ref(PostOf(Rank()).hasLeft).store(1, std::memory_order_release);
    Collectives::Leave();
}
} // namespace lockstep
