// Collectives among ranks that see the same memory.
#pragma once

#include "Collectives/Call.h"
#include "Collectives/Collectives.h"

#include <functional>
#include <memory>

namespace lockstep
{
/// Data moves in rounds, through small mailboxes that stay in the processor's cache. In a round each rank fills its
/// mailbox, waits for the others, and reads theirs. Mailboxes alternate, so one wait a round is enough.
class SharedMemoryCollectives final : public Collectives
{
public:
    static size_t BytesFor(size_t ranks);

    /// `memory` starts as zeros. `isDisconnected`, if any, is asked about the late ranks now and then during a long
    /// wait. It and the messages know the ranks by their `globalRanks`, if these are only some of a job's.
    SharedMemoryCollectives(size_t rank, size_t size, std::shared_ptr<std::byte> memory,
                            std::function<bool(size_t rank)> isDisconnected = {}, std::vector<size_t> globalRanks = {});

    /// Only notes the request: the cores that would move the data are the ones that compute.
    void StartReduction(const Reduction& reduction) override;
    void FinishReductions(const WaitContext& wait) override;
    void Broadcast(std::span<std::byte> data, size_t root, const WaitContext& wait) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const WaitContext& wait) override;
    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming, const WaitContext& wait) override;
    void Barrier(const WaitContext& wait) override;
    void Leave() override;

    /// There is a block for each rank, of any size. Each gets the sums of its own, or gives its own to all.
    void ReduceScatterBlocks(std::span<const std::span<std::byte>> blocks, ReduceType type, const WaitContext& wait);
    void AllGatherBlocks(std::span<const std::span<std::byte>> blocks, const WaitContext& wait);

private:
    static constexpr size_t MailboxBytes = size_t{256} << 10;
    static constexpr size_t CacheLine = 64;

    struct RankBuffer;

    RankBuffer& BufferOf(size_t rank) const;

    /// This rank's mailbox for the next round.
    std::byte* Outbox() const;

    /// What a rank sent in the last round.
    const std::byte* Inbox(size_t rank) const;

    void CompleteRound(const Call& call, const WaitContext& wait);
    void WaitForAll(const WaitContext& wait) const;

    /// Sends each rank `blockOf(rank)`, a piece in each round. `use` gets the place of the piece in this rank's block,
    /// and finds what each rank has sent in m_terms.
    void ScatterBlocks(const auto& blockOf, const Call& call, const WaitContext& wait, const auto& use);

    void AllReduceChunk(std::span<std::byte> chunk, ReduceType type, const Call& call, const WaitContext& wait);

    std::shared_ptr<std::byte> m_memory;
    std::function<bool(size_t)> m_isDisconnected;
    std::vector<size_t> m_globalRanks;
    uint64_t m_round = 0;
    std::vector<Reduction> m_reductions;
    std::vector<const std::byte*> m_terms;
};
} // namespace lockstep
