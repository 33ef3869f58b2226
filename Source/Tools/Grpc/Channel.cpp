#include "Tools/Grpc/Channel.h"

#include "Base/Sites.h"

#include <thread>
#include <utility>

namespace lockstep::tools
{
namespace
{
// A batch ends with the packet that takes it past this size. A batch is heard only when it is whole, so on a slow line
// a large one would look like silence.
constexpr size_t BatchBytes = size_t{256} << 10;
static_assert(2 * BatchBytes + Packet::MostBytes <= MostMessageBytes);

constexpr std::chrono::milliseconds HeartbeatPeriod{500};
} // namespace

void Channel::Send(Bytes packet)
{
    if (m_isClosed)
        return;
    m_kept.push_back(std::move(packet));
    m_wakesWriter.notify_all();
}

void Channel::Disconnect()
{
    if (Stream* stream = std::exchange(m_stream, nullptr))
        stream->Cancel();
    m_wakesWriter.notify_all();
}

void Channel::Close()
{
    m_isClosed = true;
    m_nextToWrite = m_firstKept = End();
    m_kept.clear();
}

void Channel::Run(Stream& stream, std::unique_lock<std::mutex>& lock, const Receiver& receive)
{
    Disconnect();
    m_stream = &stream;
    m_nextToWrite = m_firstKept;
    m_owesBatch = true;
    std::thread writer([&, &mutex = *lock.mutex()] { WriteWhileCurrent(stream, mutex); });
    for (Batch batch; m_stream == &stream;)
    {
        lock.unlock();
        const bool isOpen = stream.Read(batch);
        lock.lock();
        if (m_stream == &stream && !isOpen)
            m_stream = nullptr; // Cancelling the stream would replace the status with which the other end has ended it.
        if (m_stream == &stream && !Take(batch, receive))
            Disconnect();
    }
    m_wakesWriter.notify_all();
    lock.unlock();
    writer.join();
    lock.lock();
}

bool Channel::Take(Batch& batch, const Receiver& receive)
{
    if (batch.first > m_received || batch.received > End())
        return false;
    m_lastHeard = AwakeClock::now();
    m_hasEverHeard = true;
    for (; m_firstKept < batch.received; ++m_firstKept)
        m_kept.pop_front();
    m_nextToWrite = std::max(m_nextToWrite, m_firstKept);

    for (size_t index = m_received - batch.first; index < batch.packets.size(); ++index, ++m_received)
    {
        // A launcher that is about to exit waits for the acknowledgement of its last line.
        const std::optional<Packet> packet = Packet::Parse(batch.packets[index]);
        m_unacknowledgedBytes += batch.packets[index].size();
        if (m_unacknowledgedBytes > MostMessageBytes || (packet && packet->header.kind == Packet::Kind::Control))
        {
            m_owesBatch = true;
            m_wakesWriter.notify_all();
        }
        if (!receive(std::move(batch.packets[index])))
            return false;
    }
    return true;
}

void Channel::WriteWhileCurrent(Stream& stream, std::mutex& mutex)
{
    for (bool isOpen = true; isOpen;)
    {
        std::unique_lock lock(mutex);
        m_wakesWriter.wait_for(lock, HeartbeatPeriod,
                               [&] { return m_stream != &stream || m_owesBatch || m_nextToWrite < End(); });
        if (m_stream != &stream)
            return;
        Batch batch{m_nextToWrite, m_received};
        for (size_t bytes = 0; bytes < BatchBytes && m_nextToWrite < End(); ++m_nextToWrite)
            bytes += batch.packets.emplace_back(*m_kept[m_nextToWrite - m_firstKept]).size();
        m_owesBatch = false;
        m_unacknowledgedBytes = 0;
        lock.unlock();
        isOpen = stream.Write(std::move(batch));
    }
}
} // namespace lockstep::tools
