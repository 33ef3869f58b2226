// The sockets between a site's gateway and its workers.
#pragma once

#include "Base/Sites.h"
#include "Tools/Grpc/Channel.h"

#include <poll.h>

#include <map>

namespace lockstep::tools
{
/// No call blocks. A rank may run several programs in turn, as a script does, and each talks only to the programs that
/// have the same place in the other ranks' turns.
class LocalWorkers
{
public:
    /// `forward` is called with each packet that has a recipient at another site.
    explicit LocalWorkers(std::function<void(Channel::Bytes)> forward);

    /// Returns the name of the socket to which the workers connect.
    const std::string& SocketName() const { return m_name; }

    /// Begins an attempt in which this site has `count` ranks from `first` on, of `total`.
    void Start(size_t first, size_t count, size_t total);

    /// Queues a packet for its recipients at this site. Returns false if one has got more than the windows allow.
    bool Deliver(const Channel::Bytes& bytes);

    /// Passes on what the rank has sent before its process ended, and tells all others that it is gone.
    void End(size_t rank);

    /// Returns the sockets for which Serve has work when they are ready.
    std::vector<pollfd> Sockets() const;

    void Serve();

    /// Returns whether some worker's socket has had no room for a packet.
    bool HasBacklog() const;

private:
    struct Worker
    {
        int socket = -1;
        uint32_t program = 0;
        std::map<uint32_t, std::deque<Channel::Bytes>> queues; // By program.
        size_t queuedBytes = 0;
        bool hasEnded = false;

        bool HasBacklog() const { return socket >= 0 && queues.contains(program); }
    };

    void Accept();
    void ReadFrom(uint32_t rank, Worker& worker);
    void EndProgram(uint32_t rank, Worker& worker);
    void Route(const Packet& packet);
    static void Flush(Worker& worker);

    std::function<void(Channel::Bytes)> m_forward;
    int m_listener;
    std::string m_name;
    std::vector<int> m_unnamed; // The connections whose workers have not said their ranks yet.
    std::map<uint32_t, Worker> m_workers;
    size_t m_total = 0;
    std::string m_buffer;
};
} // namespace lockstep::tools
