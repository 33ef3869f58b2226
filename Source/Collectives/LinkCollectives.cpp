#include "Collectives/LinkCollectives.h"

#include "Base/Arithmetic.h"
#include "Collectives/Courier.h"

#include <boost/container_hash/hash.hpp>

#include <numeric>

namespace lockstep
{
namespace
{
// Below this, waking a thread costs more than it hides.
constexpr size_t BackgroundBytes = size_t{64} << 10;

// What a rank holds of the others' terms at a time.
constexpr size_t TermBytes = size_t{8} << 20;

using Directions = std::pair<std::span<const std::byte>, std::span<std::byte>>;
} // namespace

LinkCollectives::LinkCollectives(const std::shared_ptr<Link>& link)
    : Collectives(link->Rank(), link->Size()), m_link(link), m_courier(std::make_shared<Courier>()), m_members(Size()),
      m_envelopes(Size())
{
    std::iota(m_members.begin(), m_members.end(), size_t{0});
}

LinkCollectives::LinkCollectives(const LinkCollectives& parent, std::vector<size_t> members)
    : Collectives(static_cast<size_t>(std::ranges::find(members, parent.m_link->Rank()) - members.begin()),
                  members.size()),
      m_link(parent.m_link), m_courier(parent.m_courier), m_members(std::move(members)),
      m_group(boost::hash_value(m_members)), m_envelopes(Size())
{
}

bool LinkCollectives::HasLinkFailed() const
{
    return m_courier->HasFailed();
}

void LinkCollectives::Run(std::function<void()> exchange)
{
    Attempt([&] {
        m_courier->Post(std::move(exchange), false);
        m_courier->Drain();
    });
}

void LinkCollectives::ExchangeWithAll(const auto& transferWith, const Patience& patience)
{
    m_transfers.clear();
    for (size_t distance = 1; distance < Size(); ++distance) // So that the ranks do not all begin with the same peer.
    {
        const size_t rank = (Rank() + distance) % Size();
        const auto [outgoing, incoming] = transferWith(rank);
        if (!outgoing.empty() || !incoming.empty())
            m_transfers.push_back({m_members[rank], outgoing, incoming});
    }
    if (!m_transfers.empty())
        m_link->Exchange(m_transfers, patience);
}

bool LinkCollectives::Announce(Call call, std::span<const std::byte> own, const Patience& patience)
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
        patience);
    for (size_t rank = 0; rank < Size(); ++rank)
        call.RequireSame(m_link->Rank(), m_envelopes[rank].call, m_members[rank]);
    return isSmall;
}

// Each rank adds up one slice, and then collects the other slices.
void LinkCollectives::Sum(const Reduction& reduction)
{
    const std::span data(reduction.data, reduction.bytes);
    const Patience& patience = reduction.patience;
    const Call call(reduction.scatters ? Call::Kind::ReduceScatter : Call::Kind::AllReduce, data.size(), patience,
                    static_cast<size_t>(reduction.summand));
    std::vector<const std::byte*> terms(Size());
    if (Announce(call, data, patience))
    {
        std::ranges::transform(m_envelopes, terms.begin(), [](const Envelope& sent) { return sent.data.data(); });
        CountSent((Size() - 1) * data.size());
        return SumInOrder(reduction.summand, terms, data.data(), data.size());
    }

    const auto sliceOf = [&, slices = std::max<size_t>(1, Size())](size_t rank) {
        const Range slice = PartOf(data.size(), rank, slices, SizeOf(reduction.summand));
        return data.subspan(slice.begin, slice.Size());
    };
    const size_t pieceBytes = RoundUp(std::min(sliceOf(0).size(), TermBytes / Size()), Storage::Alignment);
    std::byte* received = m_terms.Reserve(pieceBytes * Size());
    for (size_t begin = 0; begin < sliceOf(0).size(); begin += pieceBytes)
    {
        const auto pieceOf = [&](size_t rank) {
            const std::span rest = sliceOf(rank).subspan(std::min(begin, sliceOf(rank).size()));
            return rest.first(std::min(pieceBytes, rest.size()));
        };
        const std::span own = pieceOf(Rank());
        ExchangeWithAll(
            [&](size_t rank) { return Directions(pieceOf(rank), std::span(received + rank * pieceBytes, own.size())); },
            patience);
        for (size_t rank = 0; rank < Size(); ++rank)
            terms[rank] = rank == Rank() ? own.data() : received + rank * pieceBytes;
        SumInOrder(reduction.summand, terms, own.data(), own.size());
    }
    CountSent(data.size() - sliceOf(Rank()).size());
    if (reduction.scatters)
        return;
    ExchangeWithAll([&](size_t rank) { return Directions(sliceOf(Rank()), sliceOf(rank)); }, patience);
    CountSent((Size() - 1) * sliceOf(Rank()).size());
}

void LinkCollectives::StartSum(const Reduction& reduction)
{
    RequireUsable();
    if (Size() > 1)
        m_courier->Post([this, reduction] { Sum(reduction); },
                        reduction.bytes >= BackgroundBytes && m_link->AllowsBackground());
}

void LinkCollectives::FinishSums(const Patience& /*patience*/)
{
    Attempt([&] { m_courier->Drain(); });
}

void LinkCollectives::Broadcast(std::span<std::byte> data, size_t root, const Patience& patience)
{
    Run([&] {
        const bool isRoot = Rank() == root;
        if (Announce({Call::Kind::Broadcast, data.size(), patience, m_members[root]}, data, patience))
        {
            std::copy_n(m_envelopes[root].data.begin(), data.size(), data.begin());
            return CountSent(isRoot ? (Size() - 1) * data.size() : 0);
        }

        // The root deals out slices and the ranks pass them on, so that nobody sends more than twice the data.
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
            patience);
        if (isRoot)
            return CountSent(Size() > 1 ? data.size() : 0);
        ExchangeWithAll(
            [&](size_t rank) { return rank == root ? Directions() : Directions(sliceOf(Rank()), sliceOf(rank)); },
            patience);
        CountSent((Size() - 2) * sliceOf(Rank()).size());
    });
}

void LinkCollectives::AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience)
{
    Run([&] {
        const auto placeOf = [&](size_t rank) { return all.subspan(rank * own.size(), own.size()); };
        if (Announce({Call::Kind::AllGather, own.size(), patience}, own, patience))
            for (size_t rank = 0; rank < Size(); ++rank)
                std::copy_n(m_envelopes[rank].data.begin(), own.size(), placeOf(rank).begin());
        else
            ExchangeWithAll([&](size_t rank) { return Directions(own, placeOf(rank)); }, patience);
        if (own.data() != placeOf(Rank()).data())
            std::ranges::copy(own, placeOf(Rank()).begin());
        CountSent((Size() - 1) * own.size());
    });
}

void LinkCollectives::AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming,
                               const Patience& patience)
{
    Run([&] {
        const size_t bytes = outgoing.size() / Size();
        const auto blocksOf = [&](size_t rank) {
            return Directions(outgoing.subspan(rank * bytes, bytes), incoming.subspan(rank * bytes, bytes));
        };
        Announce({Call::Kind::AllToAll, outgoing.size(), patience}, {}, patience);
        ExchangeWithAll(blocksOf, patience);
        std::ranges::copy(blocksOf(Rank()).first, blocksOf(Rank()).second.begin());
        CountSent((Size() - 1) * bytes);
    });
}

void LinkCollectives::Barrier(const Patience& patience)
{
    Run([&] { Announce({Call::Kind::Barrier, 0, patience}, {}, patience); });
}

void LinkCollectives::Leave()
{
    m_courier->Close(HasLeft);
    m_link->Leave();
    Collectives::Leave();
}
} // namespace lockstep
