#include "Collectives/SharedMemory/SharedMemoryCollectives.h"

#include "Base/Arithmetic.h"
#include "Base/Profile/Span.h"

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

// Even no bytes are a piece, so that the ranks compare their calls.
void ForEachPiece(size_t bytes, size_t pieceBytes, const auto& visit)
{
    for (size_t begin = 0; begin == 0 || begin < bytes; begin += pieceBytes)
        visit(Range{begin, std::min(bytes, begin + pieceBytes)});
}
} // namespace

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
                                                 std::function<bool(size_t)> hasGone)
    : Collectives(rank, size), m_memory(std::move(memory)), m_hasGone(std::move(hasGone)), m_terms(size)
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
    Attempt([&] {
        Post& own = PostOf(Rank());
        own.calls[++m_round % 2] = call;
        std::atomic_ref(own.roundsEntered).store(m_round, std::memory_order_release);
        WaitForAll(patience);
        for (size_t rank = 0; rank < Size(); ++rank)
            call.RequireSame(Rank(), PostOf(rank).calls[m_round % 2], rank);
    });
}

void SharedMemoryCollectives::WaitForAll(const Patience& patience) const
{
    const auto isLate = [&](size_t rank) {
        return std::atomic_ref(PostOf(rank).roundsEntered).load(std::memory_order_acquire) < m_round;
    };
    const auto hasGone = [&](size_t rank) {
        return std::atomic_ref(PostOf(rank).hasLeft).load(std::memory_order_acquire) != 0 ||
               (m_hasGone && m_hasGone(rank));
    };
    Waiter waiter(patience);
    for (size_t first = 0; first < Size(); ++first)
        while (isLate(first))
        {
            const bool isReportDue = waiter.Pause();
            std::vector<size_t> late;
            for (size_t rank = first; rank < Size() && (isReportDue || waiter.IsSleeping()); ++rank)
            {
                if (isLate(rank) && hasGone(rank) && isLate(rank)) // It may have come and gone meanwhile.
                    throw std::runtime_error(patience.AbsenceMessage(rank));
                if (isReportDue && isLate(rank))
                    late.push_back(rank);
            }
            if (!late.empty())
                waiter.Report(NameRanks(late));
        }
}

void SharedMemoryCollectives::StartSum(const Reduction& reduction)
{
    RequireUsable();
    if (Size() > 1)
        m_reductions.push_back(reduction);
}

void SharedMemoryCollectives::DealBlocks(std::span<const std::byte> outgoing, const Call& call,
                                         const Patience& patience, const auto& use)
{
    const size_t blockBytes = outgoing.size() / Size();
    const size_t pieceBytes = MailboxBytes / Size() / CacheLine * CacheLine;
    ForEachPiece(blockBytes, pieceBytes, [&](Range piece) {
        const auto pieceFor = [&](size_t rank) { return outgoing.data() + rank * blockBytes + piece.begin; };
        for (size_t rank = 0; rank < Size(); ++rank)
            if (rank != Rank())
                std::copy_n(pieceFor(rank), piece.Size(), Outbox() + rank * pieceBytes);
        CompleteRound(call, patience);
        for (size_t rank = 0; rank < Size(); ++rank)
            m_terms[rank] = rank == Rank() ? pieceFor(rank) : Inbox(rank) + Rank() * pieceBytes;
        use(piece);
    });
    CountSent(outgoing.size() - blockBytes);
}

void SharedMemoryCollectives::FinishSums(const Patience& /*patience*/)
{
    const Span span(Activity::Communication, "sums in shared memory");
    for (const Reduction& sum : m_reductions)
    {
        const std::span data(sum.data, sum.bytes);
        const Call call(sum.scatters ? Call::Kind::ReduceScatter : Call::Kind::AllReduce, sum.bytes, sum.patience,
                        static_cast<size_t>(sum.summand));
        if (sum.scatters)
            DealBlocks(data, call, sum.patience, [&](Range piece) {
                SumInOrder(sum.summand, m_terms, sum.data + Rank() * (sum.bytes / Size()) + piece.begin, piece.Size());
            });
        else
            ForEachPiece(sum.bytes, MailboxBytes, [&](Range chunk) {
                AllReduceChunk(data.subspan(chunk.begin, chunk.Size()), sum.summand, call, sum.patience);
            });
    }
    m_reductions.clear();
}

// Each rank adds up one slice, and then collects the other slices.
void SharedMemoryCollectives::AllReduceChunk(std::span<std::byte> chunk, Summand summand, const Call& call,
                                             const Patience& patience)
{
    const bool isSmall = chunk.size() <= SmallReductionBytes;
    const auto sliceOf = [&](size_t rank) { return PartOf(chunk.size(), rank, Size(), CacheLine); };
    const auto copy = [](const std::byte* from, Range range, std::byte* to) {
        std::copy(from + range.begin, from + range.end, to + range.begin);
    };

    for (size_t rank = 0; rank < Size(); ++rank)
        if (rank != Rank() || isSmall)
            copy(chunk.data(), sliceOf(rank), Outbox());
    CompleteRound(call, patience);

    const Range slice = isSmall ? Range{0, chunk.size()} : sliceOf(Rank());
    for (size_t rank = 0; rank < Size(); ++rank)
        m_terms[rank] = (rank == Rank() ? chunk.data() : Inbox(rank)) + slice.begin;
    SumInOrder(summand, m_terms, chunk.data() + slice.begin, slice.Size());
    CountSent(chunk.size() - slice.Size() + (Size() - 1) * slice.Size());
    if (isSmall)
        return;

    copy(chunk.data(), slice, Outbox());
    CompleteRound(call, patience);
    for (size_t rank = 0; rank < Size(); ++rank)
        if (rank != Rank())
            copy(Inbox(rank), sliceOf(rank), chunk.data());
}

void SharedMemoryCollectives::Broadcast(std::span<std::byte> data, size_t root, const Patience& patience)
{
    const Span span(Activity::Communication, "broadcast in shared memory");
    FinishSums(patience);
    ForEachPiece(data.size(), MailboxBytes, [&](Range piece) {
        if (Rank() == root)
            std::copy_n(data.data() + piece.begin, piece.Size(), Outbox());
        CompleteRound({Call::Kind::Broadcast, data.size(), patience, root}, patience);
        if (Rank() != root)
            std::copy_n(Inbox(root), piece.Size(), data.data() + piece.begin);
    });
    CountSent(Rank() == root ? (Size() - 1) * data.size() : 0);
}

void SharedMemoryCollectives::AllGather(std::span<const std::byte> own, std::span<std::byte> all,
                                        const Patience& patience)
{
    const Span span(Activity::Communication, "all-gather in shared memory");
    FinishSums(patience);
    ForEachPiece(own.size(), MailboxBytes, [&](Range piece) {
        std::copy_n(own.data() + piece.begin, piece.Size(), Outbox());
        CompleteRound({Call::Kind::AllGather, own.size(), patience}, patience);
        for (size_t rank = 0; rank < Size(); ++rank)
            if (std::byte* place = all.data() + rank * own.size(); place != own.data())
                std::copy_n(Inbox(rank), piece.Size(), place + piece.begin);
    });
    CountSent((Size() - 1) * own.size());
}

void SharedMemoryCollectives::AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming,
                                       const Patience& patience)
{
    const Span span(Activity::Communication, "all-to-all in shared memory");
    FinishSums(patience);
    DealBlocks(outgoing, {Call::Kind::AllToAll, outgoing.size(), patience}, patience, [&](Range piece) {
        for (size_t rank = 0; rank < Size(); ++rank)
            std::copy_n(m_terms[rank], piece.Size(), incoming.data() + rank * (incoming.size() / Size()) + piece.begin);
    });
}

void SharedMemoryCollectives::Barrier(const Patience& patience)
{
    const Span span(Activity::Communication, "barrier in shared memory");
    FinishSums(patience);
    CompleteRound({Call::Kind::Barrier, 0, patience}, patience);
}

void SharedMemoryCollectives::Leave()
{
    std::atomic_ref(PostOf(Rank()).hasLeft).store(1, std::memory_order_release);
    Collectives::Leave();
}
} // namespace lockstep
