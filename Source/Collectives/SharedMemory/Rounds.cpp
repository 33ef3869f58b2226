// How the ranks of SharedMemoryCollectives meet.
#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include <atomic>
#include <numeric>

namespace lockstep
{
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
                                                 std::function<bool(size_t)> hasGone, std::vector<size_t> names)
    : Collectives(rank, size), m_memory(std::move(memory)), m_hasGone(std::move(hasGone)), m_names(std::move(names)),
      m_terms(size)
{
    if (!m_names.empty())
        return;
    m_names.resize(size);
    std::iota(m_names.begin(), m_names.end(), size_t{0});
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

void SharedMemoryCollectives::CompleteRound(const Call& call, const WaitContext& wait)
{
    Attempt([&] {
        Post& own = PostOf(Rank());
        own.calls[++m_round % 2] = call;
        std::atomic_ref(own.roundsEntered).store(m_round, std::memory_order_release);
        WaitForAll(wait);
        for (size_t rank = 0; rank < Size(); ++rank)
            call.RequireSame(m_names[Rank()], PostOf(rank).calls[m_round % 2], m_names[rank]);
    });
}

void SharedMemoryCollectives::WaitForAll(const WaitContext& wait) const
{
    const auto isLate = [&](size_t rank) {
        return std::atomic_ref(PostOf(rank).roundsEntered).load(std::memory_order_acquire) < m_round;
    };
    const auto hasGone = [&](size_t rank) {
        return std::atomic_ref(PostOf(rank).hasLeft).load(std::memory_order_acquire) != 0 ||
               (m_hasGone && m_hasGone(m_names[rank]));
    };
    Waiter waiter(wait);
    for (size_t first = 0; first < Size(); ++first)
        while (isLate(first))
        {
            const bool isReportDue = waiter.Pause();
            std::vector<size_t> late;
            for (size_t rank = first; rank < Size() && (isReportDue || waiter.IsSleeping()); ++rank)
            {
                if (isLate(rank) && hasGone(rank) && isLate(rank)) // It may have come and gone meanwhile.
                    throw std::runtime_error(wait.AbsenceMessage(m_names[rank]));
                if (isReportDue && isLate(rank))
                    late.push_back(m_names[rank]);
            }
            if (!late.empty())
                waiter.Report(NameRanks(late));
        }
}

void SharedMemoryCollectives::Leave()
{
    std::atomic_ref(PostOf(Rank()).hasLeft).store(1, std::memory_order_release);
    Collectives::Leave();
}
} // namespace lockstep
