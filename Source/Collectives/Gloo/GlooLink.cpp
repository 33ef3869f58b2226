#include "Collectives/Gloo/GlooLink.h"

#include "Collectives/Gloo/LoopBackoff.h"
#include "Collectives/Gloo/NoticeBoxes.h"
#include "Collectives/Gloo/Presence.h"

#include <gloo/common/error.h>
#include <gloo/context.h>
#include <gloo/transport/unbound_buffer.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace lockstep
{
namespace
{
// Gloo's waits cannot be polled, and its own timeout closes every connection without saying which peer was late. So a
// helper thread interrupts any wait that lasts 10 to 20 ms, and Exchange cycles through its unfinished messages.
// The same thread sends the heartbeats.
class GlooLink final : public Link
{
public:
    GlooLink(std::unique_ptr<gloo::Context> context, std::span<const int> sockets)
        : Link(static_cast<size_t>(context->rank), static_cast<size_t>(context->size)), m_context(std::move(context)),
          m_backoff(m_context->getDevice(), sockets), m_presence(std::make_unique<Presence>(*m_context, PresenceSlots)),
          m_notices(std::make_unique<NoticeBoxes>(*m_context, NoticeSlots)),
          m_interrupter([this](const std::stop_token& stop) { Interrupt(stop); })
    {
    }

    void ExchangeTagged(std::span<const Transfer> transfers, uint64_t tag, const WaitContext& wait) override
    {
        m_isMidExchange = true;
        std::deque<Message> messages;
        for (const Transfer& transfer : transfers)
            for (const bool isIncoming : {true, false})
                if (const std::span data = isIncoming ? transfer.incoming : transfer.outgoing; !data.empty())
                    messages.push_back(
                        {m_context->createUnboundBuffer(const_cast<std::byte*>(data.data()), data.size()),
                         transfer.peer, isIncoming});
        size_t peer = 0;
        try
        {
            m_backoff.isStartingMessages = true;
            for (const Message& message : messages)
            {
                peer = message.peer;
                Start(message, DataSlots | tag);
            }
            m_backoff.isStartingMessages = false;
            for (Waiter waiter(wait); !messages.empty(); messages.pop_front())
            {
                Message& message = messages.front();
                peer = message.peer;
                if (WaitForAMoment(*message.buffer, message.isIncoming))
                    continue;
                // Gloo never fails a half-transferred message when its connection closes, so we must. A few more waits
                // are allowed first, because an interruption can hide that a message arrived just before the close.
                if (IsDisconnected(peer) && ++message.waitsSinceClose > 3)
                    throw std::runtime_error(wait.PeerLeftMessage(peer));
                if (waiter.IsReportDue())
                    waiter.Report(LatePeers(messages));
                messages.push_back(std::move(message));
            }
        }
        catch (const gloo::IoException&)
        {
            throw std::runtime_error(wait.PeerLeftMessage(peer));
        }
        m_isMidExchange = false;
    }

    void DeliverNotice(size_t peer, const Notice& notice) override { m_notices->Send(peer, notice); }
    std::vector<Notice> ReceiveNotices() override { return m_notices->Receive(); }
    bool IsDisconnected(size_t peer) override { return m_presence->IsGone(peer); }

    // The connections stay open for WaitForPeersToLeave, unless a failed exchange has left messages half done.
    void Leave() override
    {
        const std::scoped_lock lock(m_mutex);
        if (!m_isMidExchange)
            return m_presence->AnnounceLeaving();
        // Destroying the context lets data that was already written reach the peers, which closeConnections would not.
        m_presence.reset();
        m_notices.reset();
        m_context.reset();
    }

    void WaitForPeersToLeave() override
    {
        if (m_presence)
            m_presence->WaitForPeersToExit({DefaultTimeout(), "ending the job"});
    }

    bool AllowsBackground() const override { return true; }

private:
    using Buffer = gloo::transport::UnboundBuffer;

    // The first of Gloo's slots for each purpose.
    static constexpr uint64_t NoticeSlots = 0;
    static constexpr uint64_t PresenceSlots = NoticeSlots + NoticeBoxes::SlotCount;
    static constexpr uint64_t DataSlots = uint64_t{1} << 63;

    struct Message
    {
        std::unique_ptr<Buffer> buffer;
        size_t peer;
        bool isIncoming;
        int waitsSinceClose = 0;
    };

    static void Start(const Message& message, uint64_t slot)
    {
        if (message.isIncoming)
            message.buffer->recv(static_cast<int>(message.peer), slot);
        else
            message.buffer->send(static_cast<int>(message.peer), slot);
    }

    static std::string LatePeers(const std::deque<Message>& messages)
    {
        std::vector<size_t> late;
        late.reserve(messages.size());
        for (const Message& message : messages)
            late.push_back(message.peer);
        return FormatRanks(late);
    }

    void SetAwaited(Buffer* buffer, bool isIncoming)
    {
        const std::scoped_lock lock(m_mutex);
        m_awaited = buffer;
        m_isAwaitedIncoming = isIncoming;
        m_isAwaitedSinceLastLook = false;
    }

    // Returns whether the message completed before the helper thread interrupted the wait.
    bool WaitForAMoment(Buffer& buffer, bool isIncoming)
    {
        constexpr std::chrono::milliseconds never = std::chrono::years(1);
        SetAwaited(&buffer, isIncoming);
        const std::shared_ptr<void> finally(nullptr, [this](void* /*none*/) { SetAwaited(nullptr, false); });
        return isIncoming ? buffer.waitRecv(never) : buffer.waitSend(never);
    }

    void Interrupt(const std::stop_token& stop)
    {
        std::unique_lock lock(m_mutex);
        std::condition_variable_any never;
        const auto isStopped = [&] { return stop.stop_requested(); };
        for (size_t tick = 0; !never.wait_for(lock, stop, std::chrono::milliseconds(10), isStopped); ++tick)
        {
            if (m_awaited && std::exchange(m_isAwaitedSinceLastLook, true))
                m_isAwaitedIncoming ? m_awaited->abortWaitRecv() : m_awaited->abortWaitSend();
            if (m_presence && tick % 10 == 0)
                m_presence->SendHeartbeats();
        }
    }

    std::unique_ptr<gloo::Context> m_context;
    LoopBackoff m_backoff;
    std::unique_ptr<Presence> m_presence;
    std::unique_ptr<NoticeBoxes> m_notices;
    bool m_isMidExchange = false;
    std::mutex m_mutex;
    Buffer* m_awaited = nullptr;
    bool m_isAwaitedIncoming = false;
    bool m_isAwaitedSinceLastLook = false;
    std::jthread m_interrupter;
};
} // namespace

void RequireGloo()
{
}

std::shared_ptr<Link> NewGlooLink(std::unique_ptr<gloo::Context> connected, std::span<const int> sockets)
{
    return std::make_shared<GlooLink>(std::move(connected), sockets);
}
} // namespace lockstep
