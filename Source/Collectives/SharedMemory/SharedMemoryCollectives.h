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

    /// `memory` starts as zeros. `hasGone`, if any, is asked about the late ranks now and then during a long wait.
    SharedMemoryCollectives(size_t rank, size_t size, std::shared_ptr<std::byte> memory,
                            std::function<bool(size_t rank)> hasGone = {});

    /// Only notes the request: the cores that would move the data are the ones that compute.
    void StartSum(const Reduction& reduction) override;
    void FinishSums(const Patience& patience) override;
    void Broadcast(std::span<std::byte> data, size_t root, const Patience& patience) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience) override;
    void AllToAll(std::span<const std::byte> outgoing, std::span<std::byte> incoming,
                  const Patience& patience) override;
    void Barrier(const Patience& patience) override;
    void Leave() override;

private:
    struct Post;

    Post& PostOf(size_t rank) const;

    /// This rank's mailbox for the next round.
    std::byte* Outbox() const;

    /// What a rank sent in the last round.
    const std::byte* Inbox(size_t rank) const;

    void CompleteRound(const Call& call, const Patience& patience);
    void WaitForAll(const Patience& patience) const;

    /// Sends each rank its block of `outgoing`, a piece in each round. `use` gets the place of the piece in a block,
    /// and finds what each rank has sent in m_terms.
    void DealBlocks(std::span<const std::byte> outgoing, const Call& call, const Patience& patience, const auto& use);

    void AllReduceChunk(std::span<std::byte> chunk, Summand summand, const Call& call, const Patience& patience);

    std::shared_ptr<std::byte> m_memory;
    std::function<bool(size_t)> m_hasGone;
    uint64_t m_round = 0;
    std::vector<Reduction> m_reductions;
    std::vector<const std::byte*> m_terms;
};
} // namespace lockstep
