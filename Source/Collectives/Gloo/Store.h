// The table of keys through which plain processes find each other. It speaks the protocol of PyTorch's TCPStore,
// because torchrun has one of those running at MASTER_PORT already.
#pragma once

#include "Collectives/WaitContext.h"

#include <cstdint>
#include <memory>

namespace lockstep
{
/// Serves on threads of its own for as long as it is held. With `onEveryAddress`, `host` is not used.
std::shared_ptr<void> ServeStore(const std::string& host, uint16_t port, bool onEveryAddress);

bool ResolvesToLoopback(const std::string& host);

class StoreClient
{
public:
    /// Tries until the server answers. Every later call must end within the timeout too.
    StoreClient(const std::string& host, uint16_t port, const WaitContext& wait);
    ~StoreClient();

    /// The two ends of the connection, as numbers.
    std::string OwnAddress() const;
    std::string ServerAddress() const;

    void Set(const std::string& key, const std::string& value);
    bool Has(const std::string& key);

    /// The key must be there.
    std::string Get(const std::string& key);

    /// Returns the new count.
    int64_t Increment(const std::string& key);

private:
    struct Connection;

    template <typename Answer>
    Answer Request(const auto&... request);

    std::unique_ptr<Connection> m_connection;
    WaitContext m_wait;
};
} // namespace lockstep
