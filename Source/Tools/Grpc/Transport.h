// Streams of batches over gRPC with mutual TLS. gRPC's headers are slow to compile, so only Transport.cpp has them.
#pragma once

#include "Tools/Grpc/Credentials.h"

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace lockstep::tools
{
/// Both ends refuse a longer message.
constexpr size_t MostMessageBytes = size_t{1} << 20;

/// See Relay.proto.
struct Batch
{
    uint64_t first = 0;
    uint64_t received = 0;
    std::vector<std::string> packets{};
};

/// One thread may read while another writes. Both calls block, and return false once the stream has ended.
class Stream
{
public:
    virtual ~Stream() = default;
    virtual bool Read(Batch& batch) = 0;
    virtual bool Write(Batch batch) = 0;

    /// Ends the stream. Any thread may call it.
    virtual void Cancel() = 0;
};

/// What a site says of itself whenever it connects.
struct Greeting
{
    std::string session; ///< A secret that the site has drawn, by which the coordinator knows it again.
    size_t workers = 0;
    bool resumes = false; ///< Whether the site has been admitted before.
};

/// A connection whose certificate the authority has signed.
struct Caller
{
    std::vector<std::string> names; ///< The common name and the alternative names of its certificate.
    Greeting greeting;
};

/// Serves a caller on a thread of its own, until the stream ends. Returns why the caller is refused, or nothing.
using CallHandler = std::function<std::string(const Caller&, Stream&)>;

/// Listens until the process ends, and returns the port. gRPC takes at most `bufferBytes` for its connections.
size_t Listen(const std::string& address, const Credentials& credentials, size_t bufferBytes, CallHandler handler);

struct CallEnd
{
    enum class Kind : uint8_t
    {
        Broken,    ///< The coordinator could not be reached, or the connection has dropped.
        Untrusted, ///< The TLS handshake has failed.
        Refused,
    };

    Kind kind;
    std::string reason;
};

/// Makes a new connection, for which it waits at most `timeout`, and calls `use` with its stream. The coordinator's
/// certificate must have the name `serverName` or, if that is empty, the host of `address`.
CallEnd Dial(const std::string& address, const Credentials& credentials, const std::string& serverName,
             const Greeting& greeting, std::chrono::milliseconds timeout, const std::function<void(Stream&)>& use);
} // namespace lockstep::tools
