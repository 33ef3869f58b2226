#include "Collectives/MessageGroup.h"

#include "Base/Arithmetic.h"

#include <algorithm>

namespace lockstep
{
namespace
{
// Among this many members, one round with all of them has at most one message more than several rounds have.
constexpr size_t FewMembers = 5;

// Blocks from these sizes on get messages of their own. Passing a block on costs an all-gather only a copy, but makes
// an all-to-all send it several times.
constexpr size_t DirectGatherBytes = size_t{64} << 10;
constexpr size_t DirectScatterBytes = size_t{8} << 10;

// Every member sums all of the data itself if it is tiny, or if the other members' terms together are small. That
// takes half as many rounds as summing slices.
constexpr size_t TinySumBytes = 256;
constexpr size_t GatheredTermBytes = size_t{32} << 10;
constexpr size_t WideAreaGatheredTermBytes = size_t{2} << 20; // What 160 Mbit/s carry in a round of 100 ms.

// The most memory that a rank uses for data that it has received and not yet summed.
constexpr size_t TermBytes = size_t{8} << 20;

using Directions = std::pair<std::span<const std::byte>, std::span<std::byte>>;

size_t WidthOf(MessageGroup::Blocks blocks)
{
    return std::ranges::max(blocks, {}, &std::span<std::byte>::size).size();
}
} // namespace

MessageGroup::MessageGroup(Link& link, std::vector<size_t> members, Collectives& owner, bool usesLibrary)
    : m_link(link), m_members(std::move(members)),
      m_index(static_cast<size_t>(std::ranges::find(m_members, link.Rank()) - m_members.begin())), m_owner(owner),
      m_usesLibrary(usesLibrary), m_slices(Size()), m_terms(Size())
{
}

bool MessageGroup::TakesOneRound() const
{
    return Size() <= FewMembers || m_link.IsWideArea();
}

void MessageGroup::ExchangeWithAll(const auto& transferWith, const WaitContext& wait)
{
    m_transfers.clear();
    for (size_t distance = 1; distance < Size(); ++distance) // Each member starts with a different peer.
    {
        const auto [outgoing, incoming] = transferWith(After(distance));
        if (!outgoing.empty() || !incoming.empty())
            m_transfers.push_back({m_members[After(distance)], outgoing, incoming});
        m_owner.CountSent(outgoing.size());
    }
    if (!m_transfers.empty())
        m_link.Exchange(m_transfers, wait);
}

// An empty message still has to arrive, so a byte takes its place.
void MessageGroup::Shift(size_t distance, std::span<const std::byte> outgoing, std::span<std::byte> incoming,
                         const WaitContext& wait)
{
    m_owner.CountSent(outgoing.size());
    std::array<std::byte, 2> tokens{};
    outgoing = outgoing.empty() ? std::span(tokens).first(1) : outgoing;
    incoming = incoming.empty() ? std::span(tokens).last(1) : incoming;
    const size_t next = m_members[After(distance)];
    const size_t previous = m_members[Before(distance)];
    if (next == previous)
        m_transfers = {{next, outgoing, incoming}};
    else
        m_transfers = {{next, outgoing, {}}, {previous, {}, incoming}};
    m_link.Exchange(m_transfers, wait);
}

// This is Bruck's all-to-all. A block that has to move k places does so in one step for each bit of k.
void MessageGroup::Route(const auto& transferWith, size_t width, const WaitContext& wait)
{
    if (TakesOneRound() || width >= DirectScatterBytes)
        return ExchangeWithAll(transferWith, wait);
    std::byte* const held = m_relayed.Reserve(2 * Size() * width);
    std::byte* const sent = held + Size() * width;
    std::byte* const received = sent + Size() / 2 * width;
    for (size_t places = 1; places < Size(); ++places)
        std::ranges::copy(transferWith(After(places)).first, held + places * width);
    for (size_t bit = 1; bit < Size(); bit *= 2)
    {
        size_t bytes = 0;
        for (size_t places = bit; places < Size(); places = (places + 1) | bit, bytes += width)
            std::copy_n(held + places * width, width, sent + bytes);
        Shift(bit, {sent, bytes}, {received, bytes}, wait);
        for (size_t places = bit, at = 0; places < Size(); places = (places + 1) | bit, at += width)
            std::copy_n(received + at, width, held + places * width);
    }
    for (size_t places = 1; places < Size(); ++places)
    {
        const std::span<std::byte> incoming = transferWith(Before(places)).second;
        std::copy_n(held + places * width, incoming.size(), incoming.begin());
    }
}

// The rounds are those of a dissemination barrier, and the data rides on the messages that form a binomial tree.
void MessageGroup::BroadcastByDissemination(std::span<std::byte> data, size_t root, const WaitContext& wait)
{
    const size_t place = Before(root);
    for (size_t distance = 1; distance < Size(); distance *= 2)
    {
        const bool sends = place < distance && place + distance < Size();
        const bool receives = place >= distance && place < 2 * distance;
        Shift(distance, data.first(sends ? data.size() : 0), data.first(receives ? data.size() : 0), wait);
    }
}

// A member that has no data to send sends a byte, so that every member hears from all the others.
void MessageGroup::BroadcastInOneRound(std::span<std::byte> data, size_t root, const WaitContext& wait)
{
    const std::span tokens(m_relayed.Reserve(Size()), Size());
    tokens[m_index] = {};
    const auto blockOf = [&](size_t member) {
        return member == root && !data.empty() ? data : tokens.subspan(member, 1);
    };
    ExchangeWithAll([&](size_t member) { return Directions(blockOf(m_index), blockOf(member)); }, wait);
}

void MessageGroup::Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait)
{
    if (m_link.IsWideArea())
        return BroadcastInOneRound(data, root, wait);
    if (Size() <= 2 || data.size() < Size() * DirectScatterBytes)
        return BroadcastByDissemination(data, root, wait);
    Barrier(wait);

    // The root scatters slices, and the others all-gather them, so no member sends more than the data.
    const auto sliceOf = [&](size_t member) {
        const Range slice = PartOf(data.size(), (member + Size() - root - 1) % Size(), Size() - 1);
        return data.subspan(slice.begin, slice.Size());
    };
    if (m_index == root)
        return ExchangeWithAll([&](size_t member) { return Directions(sliceOf(member), {}); }, wait);
    const std::span own = sliceOf(m_index);
    ExchangeWithAll([&](size_t member) { return member == root ? Directions({}, own) : Directions(); }, wait);
    ExchangeWithAll([&](size_t member) { return member == root ? Directions() : Directions(own, sliceOf(member)); },
                    wait);
}

// Small blocks use Bruck's all-gather, in which a member passes on all that it has so far.
void MessageGroup::AllGather(Blocks blocks, const WaitContext& wait)
{
    const size_t width = WidthOf(blocks);
    if (TakesOneRound() || width >= DirectGatherBytes)
        return ExchangeWithAll([&](size_t member) { return Directions(blocks[m_index], blocks[member]); }, wait);
    std::byte* const held = m_relayed.Reserve(Size() * width);
    std::ranges::copy(blocks[m_index], held);
    for (size_t count = 1; count < Size(); count *= 2)
    {
        const size_t bytes = std::min(count, Size() - count) * width;
        Shift(count, {held, bytes}, {held + count * width, bytes}, wait);
    }
    for (size_t places = 1; places < Size(); ++places)
        std::copy_n(held + places * width, blocks[Before(places)].size(), blocks[Before(places)].begin());
}

void MessageGroup::AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait)
{
    const size_t width = outgoing.size() / Size();
    const auto blocksOf = [&](size_t member) {
        return Directions(outgoing.subspan(member * width, width), incoming.subspan(member * width, width));
    };
    Route(blocksOf, width, wait);
    std::ranges::copy(blocksOf(m_index).first, blocksOf(m_index).second.begin());
}

// The blocks go in pieces, which bounds the memory needed to receive them.
void MessageGroup::ReduceScatter(Blocks blocks, ReduceType type, const WaitContext& wait)
{
    if (Size() == 1)
        return;
    const size_t width = WidthOf(blocks);
    const size_t pieceBytes = RoundUp(std::min(width, TermBytes / Size()), Storage::Alignment);
    std::byte* const received = m_received.Reserve(pieceBytes * Size());
    for (size_t begin = 0; begin < width; begin += pieceBytes)
    {
        const auto pieceOf = [&](size_t member) {
            const std::span rest = blocks[member].subspan(std::min(begin, blocks[member].size()));
            return rest.first(std::min(pieceBytes, rest.size()));
        };
        const std::span own = pieceOf(m_index);
        Route([&](size_t member) { return Directions(pieceOf(member), {received + member * pieceBytes, own.size()}); },
              std::min(pieceBytes, width - begin), wait);
        for (size_t member = 0; member < Size(); ++member)
            m_terms[member] = member == m_index ? own.data() : received + member * pieceBytes;
        SumInOrder(type, m_terms, own.data(), own.size());
    }
}

void MessageGroup::AllReduce(std::span<std::byte> data, ReduceType type, const WaitContext& wait)
{
    if (Size() == 1 || data.empty())
        return;
    const size_t gatheredBytes = m_link.IsWideArea() ? WideAreaGatheredTermBytes : GatheredTermBytes;
    if (data.size() <= std::max(TinySumBytes, gatheredBytes / (Size() - 1)))
    {
        std::byte* const received = m_received.Reserve(Size() * data.size());
        for (size_t member = 0; member < Size(); ++member)
        {
            m_slices[member] = member == m_index ? data : std::span(received + member * data.size(), data.size());
            m_terms[member] = m_slices[member].data();
        }
        AllGather(m_slices, wait);
        return SumInOrder(type, m_terms, data.data(), data.size());
    }
    for (size_t member = 0; member < Size(); ++member)
    {
        const Range slice = PartOf(data.size(), member, Size(), SizeOf(type));
        m_slices[member] = data.subspan(slice.begin, slice.Size());
    }
    ReduceScatter(m_slices, type, wait);

    // The first half has shown that all members are in this call.
    if (m_usesLibrary && WidthOf(m_slices) >= DirectGatherBytes &&
        m_link.TryLibraryAllGather(m_members, m_slices, wait))
        return m_owner.CountSent((Size() - 1) * m_slices[m_index].size());
    AllGather(m_slices, wait);
}
} // namespace lockstep
