#include "Collectives/Mpi/MpiLink.h"

#include "Base/Environment.h"
#include "Base/Errors.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

namespace lockstep
{
namespace
{
// Larger transfers are split, because MPI takes the size of a message as an int.
constexpr size_t LargestMessage = size_t{1} << 28;

void CheckMpi(int status)
{
    if (status == MPI_SUCCESS)
        return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    ThrowRuntimeError("MPI failed: {}", text.data());
}

size_t AskWorld(int (*query)(MPI_Comm, int*))
{
    int answer = 0;
    query(MPI_COMM_WORLD, &answer);
    return static_cast<size_t>(answer);
}

int BytesIn(const MPI_Status& status)
{
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes;
}

// A rank announces that it is leaving by sending an empty message. That message has the same tag as all others, so MPI
// cannot deliver it ahead of earlier data.
class MpiLink final : public Link
{
public:
    explicit MpiLink(const WaitContext& wait) : Link(AskWorld(MPI_Comm_rank), AskWorld(MPI_Comm_size))
    {
        MPI_Request request = MPI_REQUEST_NULL;
        CheckMpi(MPI_Comm_idup(MPI_COMM_WORLD, &m_communicator, &request));
        Waiter waiter(wait);
        for (int done = 0; CheckMpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE)), done == 0;)
            if (waiter.Pause())
                waiter.Report("the other ranks");
        CheckMpi(MPI_Comm_set_errhandler(m_communicator, MPI_ERRORS_RETURN));
        CheckMpi(MPI_Query_thread(&m_threadLevel));
    }

    void Exchange(std::span<const Transfer> transfers, const WaitContext& wait) override
    {
        for (const Transfer& transfer : transfers)
            Start(MPI_Irecv, transfer.peer, transfer.incoming);
        for (const Transfer& transfer : transfers)
            Start(MPI_Isend, transfer.peer, transfer.outgoing);
        try
        {
            for (Waiter waiter(wait); !TestAll(waiter.IsSleeping() ? 100 : 1, wait);)
                if (waiter.Pause())
                    waiter.Report(LatePeers());
        }
        catch (const std::runtime_error&)
        {
            // Cancel the receives, because their buffers are about to be freed and the program may go on calling MPI.
            for (Message& message : m_messages)
                if (message.isIncoming && message.request != MPI_REQUEST_NULL)
                    MPI_Cancel(&message.request);
            throw;
        }
    }

    // MPI cannot tell whether a peer has died. The probe only lets MPI make progress on the program's own messages.
    bool IsDisconnected(size_t /*peer*/) override
    {
        int found = 0;
        CheckMpi(MPI_Iprobe(MPI_ANY_SOURCE, Tag, m_communicator, &found, MPI_STATUS_IGNORE));
        return false;
    }

    void Leave() override
    {
        if (std::exchange(m_hasLeft, true))
            return;
        for (size_t peer = 0; peer < Size(); ++peer)
        {
            if (peer == Rank())
                continue;
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Isend(nullptr, 0, MPI_BYTE, static_cast<int>(peer), Tag, m_communicator, &request);
            MPI_Request_free(&request);
        }
    }

    // MPI_Finalize would also wait for the peers, but without saying which are late. There is a timeout only if
    // LOCKSTEP_TIMEOUT is set, because rank 0 may have long work to do alone after training.
    void WaitForPeersToLeave() override
    {
        std::vector<size_t> remaining;
        for (size_t peer = 0; peer < Size(); ++peer)
            if (peer != Rank())
                remaining.push_back(peer);
        const Seconds timeout = IsSet("LOCKSTEP_TIMEOUT") ? DefaultTimeout() : Seconds(HUGE_VAL);
        for (Waiter waiter({timeout, "ending the job"}); !remaining.empty();)
        {
            int found = 0;
            MPI_Status status{};
            CheckMpi(MPI_Iprobe(MPI_ANY_SOURCE, Tag, m_communicator, &found, &status));
            if (found != 0)
            {
                std::vector<std::byte> unwanted(static_cast<size_t>(BytesIn(status)));
                CheckMpi(MPI_Recv(unwanted.data(), BytesIn(status), MPI_BYTE, status.MPI_SOURCE, Tag, m_communicator,
                                  MPI_STATUS_IGNORE));
                if (unwanted.empty())
                    std::erase(remaining, static_cast<size_t>(status.MPI_SOURCE));
            }
            else if (waiter.Pause())
                waiter.Report(FormatRanks(remaining));
        }
    }

    bool AllowsBackground() const override { return m_threadLevel == MPI_THREAD_MULTIPLE; }

private:
    static constexpr int Tag = 0;

    struct Message
    {
        MPI_Request request;
        size_t peer;
        bool isIncoming;
    };

    // `start` is MPI_Isend or MPI_Irecv.
    template <typename Byte>
    void Start(const auto& start, size_t peer, std::span<Byte> data)
    {
        for (size_t begin = 0; begin < data.size(); begin += LargestMessage)
            CheckMpi(start(data.data() + begin, static_cast<int>(std::min(LargestMessage, data.size() - begin)),
                           MPI_BYTE, static_cast<int>(peer), Tag, m_communicator,
                           &m_messages.emplace_back(MPI_REQUEST_NULL, peer, !std::is_const_v<Byte>).request));
    }

    // Data moves only while MPI is polled, so a sleep after every poll would throttle a large transfer.
    bool TestAll(int polls, const WaitContext& wait)
    {
        for (; polls > 0 && !m_messages.empty(); --polls)
        {
            for (Message& message : m_messages)
            {
                int done = 0;
                MPI_Status status{};
                CheckMpi(MPI_Test(&message.request, &done, &status));
                if (done != 0 && message.isIncoming && BytesIn(status) == 0)
                    throw std::runtime_error(wait.PeerLeftMessage(message.peer));
            }
            std::erase_if(m_messages, [](const Message& message) { return message.request == MPI_REQUEST_NULL; });
        }
        return m_messages.empty();
    }

    std::string LatePeers() const
    {
        std::vector<size_t> late;
        late.reserve(m_messages.size());
        for (const Message& message : m_messages)
            late.push_back(message.peer);
        return FormatRanks(late);
    }

    MPI_Comm m_communicator = MPI_COMM_NULL;
    int m_threadLevel = MPI_THREAD_SINGLE;
    bool m_hasLeft = false;
    std::vector<Message> m_messages;
};
} // namespace

std::shared_ptr<Link> NewMpiLink(const WaitContext& wait)
{
    return std::make_shared<MpiLink>(wait);
}
} // namespace lockstep
