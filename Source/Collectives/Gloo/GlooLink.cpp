#include "Collectives/Gloo/GlooLink.h"

#include "Collectives/Gloo/LoopBackoff.h"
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
          m_backoff(m_context->getDevice(), sockets), m_presence(std::make_unique<Presence>(*m_context, Slot + 1)),
          m_interrupter([this](const std::stop_token& stop) { Interrupt(stop); })
    {
    }

    void Exchange(std::span<const Transfer> transfers, const WaitContext& wait) override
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
                Start(message);
            }
            m_backoff.isStartingMessages = false;
            for (Waiter waiter(wait); !messages.empty(); messages.pop_front())
            {
                Message& message = messages.front();
                peer = message.peer;
                if (WaitForAMoment(message))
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

    bool IsDisconnected(size_t peer) override { return m_presence->IsGone(peer); }

    // The connections stay open for WaitForPeersToLeave, unless a failed exchange has left messages half done.
    void Leave() override
    {
        const std::scoped_lock lock(m_mutex);
        if (!m_isMidExchange)
            return m_presence->AnnounceLeaving();
        // Destroying the context lets data that was already written reach the peers, which closeConnections would not.
        m_presence.reset();
        m_context.reset();
    }

    void WaitForPeersToLeave() override
    {
        if (m_presence)
            m_presence->WaitForPeersToExit({DefaultTimeout(), "ending the job"});
    }

    bool AllowsBackground() const override { return true; }

private:
    static constexpr uint64_t Slot = 0;

    struct Message
    {
        std::unique_ptr<gloo::transport::UnboundBuffer> buffer;
        size_t peer;
        bool isIncoming;
        int waitsSinceClose = 0;
    };

    static void Start(const Message& message)
    {
        if (message.isIncoming)
            message.buffer->recv(static_cast<int>(message.peer), Slot);
        else
            message.buffer->send(static_cast<int>(message.peer), Slot);
    }

    static std::string LatePeers(const std::deque<Message>& messages)
    {
        std::vector<size_t> late;
        late.reserve(messages.size());
        for (const Message& message : messages)
            late.push_back(message.peer);
        return FormatRanks(late);
    }

    void SetAwaited(const Message* message)
    {
        const std::scoped_lock lock(m_mutex);
        m_awaited = message;
        m_isAwaitedSinceLastLook = false;
    }

    // Returns whether the message completed before the helper thread interrupted the wait.
    bool WaitForAMoment(const Message& message)
    {
        constexpr std::chrono::milliseconds never = std::chrono::years(1);
        SetAwaited(&message);
        const std::shared_ptr<void> finally(nullptr, [this](void* /*none*/) { SetAwaited(nullptr); });
        return message.isIncoming ? message.buffer->waitRecv(never) : message.buffer->waitSend(never);
    }

    void Interrupt(const std::stop_token& stop)
    {
        std::unique_lock lock(m_mutex);
        std::condition_variable_any never;
        const auto isStopped = [&] { return stop.stop_requested(); };
        for (size_t tick = 0; !never.wait_for(lock, stop, std::chrono::milliseconds(10), isStopped); ++tick)
        {
            if (m_awaited && std::exchange(m_isAwaitedSinceLastLook, true))
                m_awaited->isIncoming ? m_awaited->buffer->abortWaitRecv() : m_awaited->buffer->abortWaitSend();
            if (m_presence && tick % 10 == 0)
                m_presence->SendHeartbeats();
        }
    }

    std::unique_ptr<gloo::Context> m_context;
    LoopBackoff m_backoff;
    std::unique_ptr<Presence> m_presence;
    bool m_isMidExchange = false;
    std::mutex m_mutex;
    const Message* m_awaited = nullptr;
    bool m_isAwaitedSinceLastLook = false;
    std::jthread m_interrupter;
};
} // namespace

std::shared_ptr<Link> NewGlooLink(std::unique_ptr<gloo::Context> connected, std::span<const int> sockets)
{
    return std::make_shared<GlooLink>(std::move(connected), sockets);
}
} // namespace lockstep
