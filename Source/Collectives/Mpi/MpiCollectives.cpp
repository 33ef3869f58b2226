#include "Collectives/Mpi/MpiCollectives.h"

#include <algorithm>
#include <array>

namespace lockstep
{
namespace
{
// MPI counts are ints.
constexpr size_t LargestCount = size_t{1} << 28;

size_t AskWorld(int (*query)(MPI_Comm, int*))
{
    int answer = 0;
    query(MPI_COMM_WORLD, &answer);
    return static_cast<size_t>(answer);
}
} // namespace

MpiCollectives::MpiCollectives(const Patience& patience) : Collectives(AskWorld(MPI_Comm_rank), AskWorld(MPI_Comm_size))
{
    Check(MPI_Comm_idup(MPI_COMM_WORLD, &m_communicator, NewRequest()));
    WaitAll(patience);
    Check(MPI_Comm_set_errhandler(m_communicator, MPI_ERRORS_RETURN));
}

MPI_Request* MpiCollectives::NewRequest()
{
    RequireUsable();
    return &m_requests.emplace_back(MPI_REQUEST_NULL);
}

void MpiCollectives::Check(int status)
{
    if (status == MPI_SUCCESS)
        return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    Fail(std::string("MPI failed: ") + text.data());
}

bool MpiCollectives::TestAll()
{
    int done = 0;
    Check(MPI_Testall(static_cast<int>(m_requests.size()), m_requests.data(), &done, MPI_STATUSES_IGNORE));
    return done != 0;
}

void MpiCollectives::WaitAll(const Patience& patience)
{
    RequireUsable();
    for (Waiter waiter(patience); !TestAll();)
    {
        if (!waiter.Pause())
            Fail(patience.TimeoutMessage() + ", waiting for the other ranks");
        // Data moves only while MPI is polled, so a sleep after every poll would throttle a large transfer.
        for (int poll = 0; waiter.IsSleeping() && poll < 100; ++poll)
            TestAll();
    }
    m_requests.clear();
}

void MpiCollectives::MakeProgress()
{
    int found = 0;
    Check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, m_communicator, &found, MPI_STATUS_IGNORE));
}

void MpiCollectives::StartAllReduce(void* data, size_t count, DataType element, const Patience& /*patience*/)
{
    for (size_t begin = 0; begin < count; begin += LargestCount)
        Check(MPI_Iallreduce(MPI_IN_PLACE, static_cast<std::byte*>(data) + begin * DataTypeSize(element),
                             static_cast<int>(std::min(LargestCount, count - begin)),
                             element == DataType::Float ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, m_communicator,
                             NewRequest()));
    TestAll();
}

void MpiCollectives::FinishAllReduces(const Patience& patience)
{
    WaitAll(patience);
}

void MpiCollectives::Broadcast(std::span<std::byte> data, size_t root, const Patience& patience)
{
    for (size_t begin = 0; begin < data.size(); begin += LargestCount)
        Check(MPI_Ibcast(data.data() + begin, static_cast<int>(std::min(LargestCount, data.size() - begin)), MPI_BYTE,
                         static_cast<int>(root), m_communicator, NewRequest()));
    WaitAll(patience);
}

void MpiCollectives::AllGather(std::span<const std::byte> own, std::span<std::byte> all, const Patience& patience)
{
    if (own.size() > LargestCount)
        throw std::invalid_argument("a gather over MPI takes at most 256 MiB from each rank");
    const auto bytes = static_cast<int>(own.size());
    Check(MPI_Iallgather(own.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, m_communicator, NewRequest()));
    WaitAll(patience);
}

void MpiCollectives::Barrier(const Patience& patience)
{
    Check(MPI_Ibarrier(m_communicator, NewRequest()));
    WaitAll(patience);
}
} // namespace lockstep
