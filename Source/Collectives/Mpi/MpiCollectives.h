// Collectives over MPI. Every call is non-blocking and polled, so that it can time out.
#pragma once

#include "Collectives/Collectives.h"

#include <mpi.h>

namespace lockstep
{
class MpiCollectives final : public Collectives
{
public:
    /// Over a copy of MPI_COMM_WORLD, which keeps our messages apart from the program's.
    explicit MpiCollectives(const Patience& patience);

    void StartAllReduce(void* data, size_t count, DataType element, const Patience& patience) override;
    void FinishAllReduces(const Patience& patience) override;
    void Broadcast(std::span<std::byte> data, size_t root, const Patience& patience) override;
    void AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience) override;
    void Barrier(const Patience& patience) override;

    /// Lets MPI move the messages that are under way, the program's included.
    void MakeProgress();

private:
    MPI_Request* NewRequest();
    void Check(int status);
    bool TestAll();
    void WaitAll(const Patience& patience);

    MPI_Comm m_communicator = MPI_COMM_NULL;
    std::vector<MPI_Request> m_requests;
};
} // namespace lockstep
