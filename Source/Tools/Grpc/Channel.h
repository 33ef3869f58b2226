// Delivers packets between a site and the coordinator once and in order, over any number of successive connections.
#pragma once

#include "Base/AwakeClock.h"
#include "Tools/Grpc/Transport.h"

#include <condition_variable>
#include <deque>

namespace lockstep::tools
{
/// A packet is kept until the other end has acknowledged it, and a new connection begins with those that are kept. The
/// owner's mutex guards this object, and must be locked for every call.
class Channel
{
public:
    using Bytes = std::shared_ptr<const std::string>;

    /// Takes the next packet, with the mutex locked. If it returns false, the connection is ended, and the packet will
    /// come again on the next one.
    using Receiver = std::function<bool(std::string)>;

    void Send(Bytes packet);

    /// Carries packets over `stream` until that ends, or until another call of Run replaces it. It unlocks the mutex
    /// while it waits.
    void Run(Stream& stream, std::unique_lock<std::mutex>& lock, const Receiver& receive);

    /// Ends the current connection, if there is one.
    void Disconnect();

    /// Forgets the packets that have not been acknowledged, and drops all later ones.
    void Close();

    /// Returns how long ago the other end was last heard, or else this object was made. Each end sends two heartbeats
    /// a second.
    std::chrono::duration<double> Silence() const { return AwakeClock::now() - m_lastHeard; }

    bool HasEverHeard() const { return m_hasEverHeard; }
    bool IsAllAcknowledged() const { return m_kept.empty(); }

private:
    uint64_t End() const { return m_firstKept + m_kept.size(); }
    bool Take(Batch& batch, const Receiver& receive);
    void WriteWhileCurrent(Stream& stream, std::mutex& mutex);

    std::deque<Bytes> m_kept;
    uint64_t m_firstKept = 0;
    uint64_t m_nextToWrite = 0;
    uint64_t m_received = 0;
    size_t m_unacknowledgedBytes = 0; // Of those that have been received.
    bool m_owesBatch = false;
    bool m_isClosed = false;
    bool m_hasEverHeard = false;
    AwakeClock::time_point m_lastHeard = AwakeClock::now();
    Stream* m_stream = nullptr;
    std::condition_variable m_wakesWriter;
};
} // namespace lockstep::tools
