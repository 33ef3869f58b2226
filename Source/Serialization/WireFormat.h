// Protobuf reads and writes only whole messages, which would put every tensor in memory twice more. So protobuf gets a
// message without the tensors' elements, called the outline, and these functions cut the elements out or splice them
// in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <istream>
#include <span>
#include <string>
#include <vector>

namespace lockstep
{
/// The rest of a stream that can seek. Its length is known, so sizes in the data are checked before anything is
/// allocated. Positions count from where the stream was at the start.
class ByteSource
{
public:
    ByteSource(std::istream& stream, size_t length) : m_stream(stream), m_start(stream.tellg()), m_length(length) {}

    size_t Position() const { return m_position; }
    size_t Length() const { return m_length; }

    /// Throws unless there are `bytes` bytes at `position`.
    void Require(size_t position, size_t bytes) const;
    void Seek(size_t position);
    void Read(std::span<std::byte> destination);
    std::string Read(size_t bytes);
    uint64_t ReadVarint();

private:
    std::istream& m_stream;
    std::streamoff m_start;
    size_t m_length;
    size_t m_position = 0;
};

[[noreturn]] void ThrowMalformedMessage();

/// The messages of Stored.proto that can contain a tensor.
enum class MessageKind : uint8_t
{
    Dictionary,
    Entry,
    Value,
    List,
    Tensor,
};

/// Reads a message up to the position `end`, and returns it with an Extent in place of each tensor's elements.
std::string CutOutElements(ByteSource& source, size_t end, MessageKind kind);

/// The bytes of a message, apart from the elements of its tensors.
struct GappedMessage
{
    std::string bytes;
    std::vector<size_t> gaps{}; ///< For each tensor, the place in `bytes` at which its elements belong.
    size_t gapBytes = 0;        ///< The size of all the elements.
};

struct ElementField
{
    int number; ///< The field of the Tensor message that takes the elements.
    size_t bytes;
};

/// Adds a field for the elements to each tensor of an outline, and corrects the sizes of the messages around it.
GappedMessage MakeRoomForElements(const std::string& outline, MessageKind kind, std::span<const ElementField> fields);
} // namespace lockstep
