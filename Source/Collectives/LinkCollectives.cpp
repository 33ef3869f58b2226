#include "Collectives/LinkCollectives.h"

#include "Base/Arithmetic.h"
#include "Collectives/WorkQueue.h"

#include <boost/container_hash/hash.hpp>

#include <numeric>

namespace lockstep
{
namespace
{
// For a smaller reduction, waking the background thread costs more time than the overlap saves.
constexpr size_t BackgroundBytes = size_t{64} << 10;

// The most memory that a rank uses for data that it has received and not yet summed.
constexpr size_t TermBytes = size_t{8} << 20;

using Directions = std::pair<std::span<const std::byte>, std::span<std::byte>>;
} // namespace

LinkCollectives::LinkCollectives(const std::shared_ptr<Link>& link)
    : Collectives(link->Rank(), link->Size()), m_link(link), m_queue(std::make_shared<WorkQueue>()), m_members(Size()),
      m_envelopes(Size())
{
    std::iota(m_members.begin(), m_members.end(), size_t{0});
}

LinkCollectives::LinkCollectives(const LinkCollectives& parent, std::vector<size_t> members)
    : Collectives(static_cast<size_t>(std::ranges::find(members, parent.m_link->Rank()) - members.begin()),
                  members.size()),
      m_link(parent.m_link), m_queue(parent.m_queue), m_members(std::move(members)),
      m_group(boost::hash_value(m_members)), m_envelopes(Size())
{
}

bool LinkCollectives::HasLinkFailed() const
{
    return m_queue->HasFailed();
}

// Runs `exchange` after any queued reductions, and waits for it.
void LinkCollectives::Run(std::function<void()> exchange)
{
    RunOrFail([&] {
        m_queue->Enqueue(std::move(exchange), false);
        m_queue->Drain();
    });
}

void LinkCollectives::ExchangeWithAll(const auto& transferWith, const WaitContext& wait)
{
    m_transfers.clear();
    for (size_t distance = 1; distance < Size(); ++distance) // Each rank starts with a different peer.
    {
        const size_t rank = (Rank() + distance) % Size();
        const auto [outgoing, incoming] = transferWith(rank);
        if (!outgoing.empty() || !incoming.empty())
            m_transfers.push_back({m_members[rank], outgoing, incoming});
    }
    if (!m_transfers.empty())
        m_link->Exchange(m_transfers, wait);
}

bool LinkCollectives::ExchangeEnvelopes(Call call, std::span<const std::byte> own, const WaitContext& wait)
{
    call.group = m_group;
    Envelope& sent = m_envelopes[Rank()];
    sent.call = call;
    const bool isSmall = own.size() <= sent.data.size();
    if (isSmall)
        std::ranges::copy(own, sent.data.begin());
    ExchangeWithAll(
        [&](size_t rank) {
            return Directions(std::as_bytes(std::span(&sent, 1)),
                              std::as_writable_bytes(std::span(&m_envelopes[rank], 1)));
        },
        wait);
    for (size_t rank = 0; rank < Size(); ++rank)
        call.RequireSame(m_link->Rank(), m_envelopes[rank].call, m_members[rank]);
    return isSmall;
}

void LinkCollectives::Sum(const Reduction& reduction)
{
    const std::span data(reduction.data, reduction.bytes);
    const Call call(reduction.scatters ? Call::Kind::ReduceScatter : Call::Kind::AllReduce, data.size(), reduction.wait,
                    static_cast<size_t>(reduction.type));
    if (ExchangeEnvelopes(call, data, reduction.wait))
        return SumEnvelopes(reduction);
    for (size_t rank = 0; rank < Size(); ++rank)
    {
        const Range slice = PartOf(data.size(), rank, Size(), SizeOf(reduction.type));
        m_slices[rank] = data.subspan(slice.begin, slice.Size());
    }
    ReduceScatterSlices(reduction.type, reduction.wait);
    if (!reduction.scatters)
        AllGatherSlices(reduction.wait);
}

// Sums data that fitted in the envelopes. It adds in the same order as a large reduction, so the resulting bits do not
// depend on how the data is cut into buckets.
void LinkCollectives::SumEnvelopes(const Reduction& reduction)
{
    const auto termOf = [&](size_t rank) { return m_envelopes[rank].data.data(); };
    for (const std::vector<size_t>& ranks : m_topology.RanksByHost())
    {
        m_terms.resize(ranks.size());
        std::ranges::transform(ranks, m_terms.begin(), termOf);
        if (ranks.size() > 1)
            SumInOrder(reduction.type, m_terms, termOf(ranks.front()), reduction.bytes);
    }
    m_terms.resize(m_topology.RanksByHost().size());
    std::ranges::transform(m_topology.RanksByHost(), m_terms.begin(),
                           [&](const std::vector<size_t>& ranks) { return termOf(ranks.front()); });
    SumInOrder(reduction.type, m_terms, reduction.data, reduction.bytes);
    CountSent((Size() - 1) * reduction.bytes);
}

// After the sum within each host, the leaders send their host's sums to each slice's owner. They go in pieces, which
// bounds the memory needed to receive them.
void LinkCollectives::ReduceScatterSlices(ReduceType type, const WaitContext& wait)
{
    CountSent(m_topology.ReduceScatterOnHost(m_slices, type, wait));
    const size_t hosts = m_topology.RanksByHost().size();
    const size_t longest = m_slices.front().size();
    const size_t pieceBytes = RoundUp(std::min(longest, TermBytes / hosts), Storage::Alignment);
    std::byte* received = m_received.Reserve(pieceBytes * hosts);
    m_terms.resize(hosts);
    for (size_t begin = 0; begin < longest; begin += pieceBytes)
    {
        const auto pieceOf = [&](size_t rank) {
            const std::span rest = m_slices[rank].subspan(std::min(begin, m_slices[rank].size()));
            return rest.first(std::min(pieceBytes, rest.size()));
        };
        const std::span own = pieceOf(Rank());
        ExchangeWithAll(
            [&](size_t rank) {
                const std::span outgoing = IsLeaderFor(rank) ? pieceOf(rank) : std::span<std::byte>();
                CountSent(outgoing.size());
                return Directions(outgoing,
                                  {received + m_topology.HostOf(rank) * pieceBytes, IsMyLeader(rank) ? own.size() : 0});
            },
            wait);
        for (size_t host = 0; host < hosts; ++host)
            m_terms[host] = host == m_topology.HostOf(Rank()) ? own.data() : received + host * pieceBytes;
        SumInOrder(type, m_terms, own.data(), own.size());
    }
}

void LinkCollectives::AllGatherSlices(const WaitContext& wait)
{
    ExchangeWithAll(
        [&](size_t rank) {
            const std::span<std::byte> nothing;
            const std::span outgoing = IsMyLeader(rank) ? m_slices[Rank()] : nothing;
            CountSent(outgoing.size());
            return Directions(outgoing, IsLeaderFor(rank) ? m_slices[rank] : nothing);
        },
        wait);
    CountSent(m_topology.AllGatherOnHost(m_slices, wait));
}

void LinkCollectives::StartReduction(const Reduction& reduction)
{
    RequireUsable();
    if (Size() > 1)
        m_queue->Enqueue([this, reduction] { Sum(reduction); },
                         reduction.bytes >= BackgroundBytes && m_link->AllowsBackground());
}

void LinkCollectives::FinishReductions(const WaitContext& /*wait*/)
{
    RunOrFail([&] { m_queue->Drain(); });
}

void LinkCollectives::Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait)
{
    Run([&] {
        const bool isRoot = Rank() == root;
        if (ExchangeEnvelopes({Call::Kind::Broadcast, data.size(), wait, m_members[root]}, data, wait))
        {
            std::copy_n(m_envelopes[root].data.begin(), data.size(), data.begin());
            return CountSent(isRoot ? (Size() - 1) * data.size() : 0);
        }

        // The root scatters slices, and the other ranks all-gather them, so no rank sends more than twice the data.
        const auto sliceOf = [&](size_t rank) {
            const Range slice =
                PartOf(data.size(), (rank + Size() - root - 1) % Size(), std::max<size_t>(1, Size() - 1));
            return data.subspan(slice.begin, slice.Size());
        };
        const std::span<std::byte> nothing;
        ExchangeWithAll(
            [&](size_t rank) {
                return Directions(isRoot ? sliceOf(rank) : nothing, rank == root ? sliceOf(Rank()) : nothing);
            },
            wait);
        if (isRoot)
            return CountSent(Size() > 1 ? data.size() : 0);
        ExchangeWithAll(
            [&](size_t rank) { return rank == root ? Directions() : Directions(sliceOf(Rank()), sliceOf(rank)); },
            wait);
        CountSent((Size() - 2) * sliceOf(Rank()).size());
    });
}

void LinkCollectives::AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait)
{
    Run([&] {
        for (size_t rank = 0; rank < Size(); ++rank)
            m_slices[rank] = all.subspan(rank * own.size(), own.size());
        if (ExchangeEnvelopes({Call::Kind::AllGather, own.size(), wait}, own, wait))
        {
            for (size_t rank = 0; rank < Size(); ++rank)
                std::copy_n(m_envelopes[rank].data.begin(), own.size(), m_slices[rank].begin());
            return CountSent((Size() - 1) * own.size());
        }
        if (own.data() != m_slices[Rank()].data())
            std::ranges::copy(own, m_slices[Rank()].begin());
        AllGatherSlices(wait);
    });
}

void LinkCollectives::AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming,
                               const WaitContext& wait)
{
    Run([&] {
        const size_t bytes = outgoing.size() / Size();
        const auto blocksOf = [&](size_t rank) {
            return Directions(outgoing.subspan(rank * bytes, bytes), incoming.subspan(rank * bytes, bytes));
        };
        ExchangeEnvelopes({Call::Kind::AllToAll, outgoing.size(), wait}, {}, wait);
        ExchangeWithAll(blocksOf, wait);
        std::ranges::copy(blocksOf(Rank()).first, blocksOf(Rank()).second.begin());
        CountSent((Size() - 1) * bytes);
    });
}

void LinkCollectives::Barrier(const WaitContext& wait)
{
    Run([&] { ExchangeEnvelopes({Call::Kind::Barrier, 0, wait}, {}, wait); });
}

void LinkCollectives::Leave()
{
    m_queue->Close(LeftMessage);
    m_topology.Leave();
    m_link->Leave();
    Collectives::Leave();
}
} // namespace lockstep
