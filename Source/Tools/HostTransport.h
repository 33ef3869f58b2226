// What carries the streams between the launcher of an elastic job and its host agents: ssh, or Ray.
#pragma once

#include "Tools/Launch.h"

#include <memory>

namespace lockstep::tools
{
/// Each connection has the index of its host. The workers' standard output goes straight to that of this process.
class HostTransport
{
public:
    HostTransport() = default;
    HostTransport(const HostTransport&) = delete;
    HostTransport& operator=(const HostTransport&) = delete;
    virtual ~HostTransport() = default;

    /// Returns whether a scheduler chooses the machine of each connection, and shares it with other jobs. A connection
    /// then takes any time to open, and begins with the message Placed.
    virtual bool IsScheduled() const = 0;

    /// Starts an agent. An earlier connection with this index must have ended.
    virtual void Open(size_t index) = 0;

    /// Writes a line to the agent's standard input, without blocking.
    virtual void Send(size_t index, const std::string& line) = 0;

    /// Breaks the connection, unless it has ended.
    virtual void Kill(size_t index) = 0;

    /// Returns a line of an agent's standard error, the end of a connection, any signal, or Nothing after 100 ms.
    virtual Event Next() = 0;

    /// Prints a line about a connection's host for the user.
    virtual void Report(size_t index, const std::string& line) = 0;

    /// Gives back what the job has reserved.
    virtual void Release() {}
};

/// Call these inside RunInReaper.
std::unique_ptr<HostTransport> NewSshTransport(const std::vector<Launch::Host>& hosts);
std::unique_ptr<HostTransport> NewRayTransport(const Launch::Ray& ray, const Launch::Elastic& limits);
} // namespace lockstep::tools
