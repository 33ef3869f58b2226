// What the library and `lockstep run comm=grpc` agree on: the packets that workers send each other through their site's
// gateway and the coordinator.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep
{
/// The variable with the name of the gateway's socket, which is a SOCK_SEQPACKET socket in the abstract namespace.
constexpr const char* GatewayVariable = "LOCKSTEP_GATEWAY";

/// The variable that is set if the job has several sites whose files may differ.
constexpr const char* OwnDataVariable = "LOCKSTEP_OWN_DATA";

constexpr size_t MostWorkersAtSites = 256;

/// A worker may have sent this much that its recipients have not used yet, and an equal part of it to each of them.
/// So nobody on the way ever has to stop reading, and a late worker holds up no packet for another.
constexpr size_t WindowBytes = size_t{32} << 20;

struct Packet
{
    enum class Kind : uint32_t
    {
        Hello,   ///< A worker's first packet, which tells the gateway its rank.
        Data,    ///< A piece of a message. `number` is its tag.
        Credit,  ///< The sender has used packets of the recipient that cost `number`.
        Notice,  ///< The payload is a Notice.
        Gone,    ///< The gateway says that the sender will send nothing more.
        Control, ///< The payload is a line between the launchers. No worker sends or gets one.
    };

    struct Header
    {
        Kind kind;
        uint32_t sender = 0;
        uint64_t number = 0;

        /// How many programs the sender's rank has run before this one. The gateway sets it.
        uint32_t program = 0;
        uint32_t recipients = 0; ///< How many ranks follow the header. The payload follows those.
    };

    static constexpr size_t PayloadBytes = size_t{64} << 10;
    static constexpr size_t MostBytes = sizeof(Header) + MostWorkersAtSites * sizeof(uint32_t) + PayloadBytes;

    Header header;
    std::vector<uint32_t> recipients{};
    std::string_view payload{};

    /// Returns what the packet counts against a window, which includes the memory that it takes to queue it.
    size_t Cost() const { return payload.size() + recipients.size() * sizeof(uint32_t) + 256; }

    std::string Bytes() const
    {
        Header whole = header;
        whole.recipients = static_cast<uint32_t>(recipients.size());
        std::string bytes(reinterpret_cast<const char*>(&whole), sizeof whole);
        bytes.append(reinterpret_cast<const char*>(recipients.data()), recipients.size() * sizeof(uint32_t));
        return bytes.append(payload);
    }

    /// Returns nullopt if `bytes` are no packet. The result's payload points into them.
    static std::optional<Packet> Parse(std::string_view bytes)
    {
        Packet packet{};
        if (bytes.size() < sizeof(Header) || bytes.size() > MostBytes)
            return std::nullopt;
        std::memcpy(&packet.header, bytes.data(), sizeof(Header));
        bytes.remove_prefix(sizeof(Header));
        if (packet.header.kind > Kind::Control || packet.header.recipients > bytes.size() / sizeof(uint32_t))
            return std::nullopt;
        packet.recipients.resize(packet.header.recipients);
        const size_t listBytes = packet.recipients.size() * sizeof(uint32_t);
        bytes.copy(reinterpret_cast<char*>(packet.recipients.data()), listBytes);
        packet.payload = bytes.substr(listBytes);
        return packet;
    }
};
} // namespace lockstep
