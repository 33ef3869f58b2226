// Collectives among ranks that see the same memory.
#pragma once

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

    /// `memory` starts as zeros. `whileIdle`, if any, is called now and then during a long wait.
    SharedMemoryCollectives(size_t rank, size_t size, std::shared_ptr<std::byte> memory,
                            std::function<void()> whileIdle = {});

    /// Only notes the request: the cores that would move the data are the ones that compute.
    void StartAllReduce(void* data, size_t count, DataType element, const Patience& patience) override;
    void FinishAllReduces(const Patience& patience) override;
    void Broadcast(std::span<std::byte> data, size_t root, const Patience& patience) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience) override;
    void Barrier(const Patience& patience) override;
    void Leave() override;

private:
    struct Call;
    struct Post;

    Post& PostOf(size_t rank) const;

    /// This rank's mailbox for the next round.
    std::byte* Outbox() const;

    /// What a rank sent in the last round.
    const std::byte* Inbox(size_t rank) const;

    void CompleteRound(const Call& call, const Patience& patience);
    void WaitFor(size_t rank, Waiter& waiter, const Patience& patience);

    template <typename T>
    void AllReduceChunk(std::span<T> chunk, const Call& call, const Patience& patience);

    std::shared_ptr<std::byte> m_memory;
    std::function<void()> m_whileIdle;
    uint64_t m_round = 0;
    std::vector<Reduction> m_reductions;
};
} // namespace lockstep
