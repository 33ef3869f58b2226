#include "Serialization/WireFormat.h"

#include "Base/Errors.h"
#include "Serialization/DictionaryFormat.h"

#include <Stored.pb.h>

#include <cstring>
#include <functional>
#include <optional>
#include <sstream>

namespace lockstep
{
namespace
{
// A field begins with a tag, which is its number times 8 plus one of these wire types.
constexpr uint64_t VarintWire = 0;
constexpr uint64_t EightByteWire = 1;
constexpr uint64_t SizedWire = 2;
constexpr uint64_t FourByteWire = 5;

constexpr uint64_t SizedTag(int field)
{
    return 8 * static_cast<uint64_t>(field) + SizedWire;
}

constexpr uint64_t PackedElementsTag = SizedTag(stored::Floats::kElementsFieldNumber);

std::string Varint(uint64_t number)
{
    std::string bytes;
    for (; number >= 0x80; number >>= 7)
        bytes += static_cast<char>(number | 0x80);
    return bytes += static_cast<char>(number);
}

std::optional<MessageKind> KindOfField(MessageKind outer, uint64_t tag)
{
    struct Nesting
    {
        MessageKind outer;
        int field;
        MessageKind inner;
    };
    using enum MessageKind;
    for (const Nesting& nesting : {Nesting{Dictionary, stored::Dictionary::kEntriesFieldNumber, Entry},
                                   Nesting{Entry, stored::Entry::kValueFieldNumber, Value},
                                   Nesting{Value, stored::Value::kListFieldNumber, List},
                                   Nesting{Value, stored::Value::kDictionaryFieldNumber, Dictionary},
                                   Nesting{Value, stored::Value::kTensorFieldNumber, Tensor},
                                   Nesting{List, stored::List::kValuesFieldNumber, Value}})
        if (nesting.outer == outer && SizedTag(nesting.field) == tag)
            return nesting.inner;
    return std::nullopt;
}

// The start of a field, which is followed by `size` more bytes.
struct FieldHead
{
    uint64_t tag;
    std::string bytes;
    size_t size = 0;
};

FieldHead ReadFieldHead(ByteSource& source, size_t end)
{
    const uint64_t tag = source.ReadVarint();
    FieldHead head{tag, Varint(tag)};
    if (const uint64_t wire = tag % 8; wire == VarintWire)
        head.bytes += Varint(source.ReadVarint());
    else if (wire == SizedWire)
        head.bytes += Varint(head.size = source.ReadVarint());
    else if (wire == EightByteWire || wire == FourByteWire)
        head.size = wire == EightByteWire ? 8 : 4;
    else
        ThrowMalformedMessage();
    if (tag < 8 || source.Position() > end || head.size > end - source.Position())
        ThrowMalformedMessage();
    return head;
}

// Gets the source at the start of a Tensor message and the position of its end, and returns its replacement.
using TensorRewriter = std::function<GappedMessage(ByteSource&, size_t)>;

GappedMessage RewriteTensors(ByteSource& source, size_t end, MessageKind kind, const TensorRewriter& rewrite,
                             size_t depth = 0)
{
    if (depth > 3 * GreatestNesting + 4)
        ThrowMalformedMessage();
    if (kind == MessageKind::Tensor)
        return rewrite(source, end);
    GappedMessage message;
    while (source.Position() < end)
    {
        const FieldHead head = ReadFieldHead(source, end);
        const std::optional<MessageKind> innerKind = KindOfField(kind, head.tag);
        if (!innerKind)
        {
            message.bytes += head.bytes + source.Read(head.size);
            continue;
        }
        const GappedMessage inner =
            RewriteTensors(source, source.Position() + head.size, *innerKind, rewrite, depth + 1);
        message.bytes += Varint(head.tag) + Varint(inner.bytes.size() + inner.gapBytes);
        for (const size_t gap : inner.gaps)
            message.gaps.push_back(message.bytes.size() + gap);
        message.bytes += inner.bytes;
        message.gapBytes += inner.gapBytes;
    }
    return message;
}

// Elements that are not one packed array, which protobuf allows but CNTK never writes, stay in the message.
GappedMessage CutOutOfTensor(ByteSource& source, size_t end)
{
    GappedMessage tensor;
    while (source.Position() < end)
    {
        const FieldHead head = ReadFieldHead(source, end);
        const size_t start = source.Position();
        const size_t fieldEnd = start + head.size;
        if (head.tag == SizedTag(stored::Tensor::kExtentFieldNumber))
            ThrowMalformedMessage();
        if (head.size != 0 && (head.tag == SizedTag(stored::Tensor::kFloatsFieldNumber) ||
                               head.tag == SizedTag(stored::Tensor::kDoublesFieldNumber)))
        {
            const FieldHead array = ReadFieldHead(source, fieldEnd);
            if (array.tag == PackedElementsTag && source.Position() + array.size == fieldEnd)
            {
                stored::Tensor part;
                part.mutable_extent()->set_offset(source.Position());
                part.mutable_extent()->set_size(array.size);
                part.mutable_extent()->set_field(static_cast<uint32_t>(head.tag / 8));
                tensor.bytes += part.SerializeAsString();
                source.Seek(fieldEnd);
                continue;
            }
            source.Seek(start);
        }
        tensor.bytes += head.bytes + source.Read(head.size);
    }
    return tensor;
}
} // namespace

void ThrowMalformedMessage()
{
    ThrowRuntimeError("it is truncated or corrupt, or has more than {} levels", GreatestNesting);
}

void ByteSource::Require(size_t position, size_t bytes) const
{
    if (const size_t left = m_length - std::min(position, m_length); bytes > left)
        ThrowRuntimeError("it is truncated or corrupt: it claims {} more bytes, but has {}", bytes, left);
}

void ByteSource::Seek(size_t position)
{
    if (std::exchange(m_position, position) != position)
        m_stream.seekg(m_start + static_cast<std::streamoff>(position), std::ios::beg);
}

void ByteSource::Read(std::span<std::byte> destination)
{
    Require(m_position, destination.size());
    if (!m_stream.read(reinterpret_cast<char*>(destination.data()), std::ssize(destination)))
        ThrowRuntimeError("reading it failed: {}", m_stream.eof() ? "it has become shorter" : std::strerror(errno));
    m_position += destination.size();
}

std::string ByteSource::Read(size_t bytes)
{
    Require(m_position, bytes);
    std::string text(bytes, '\0');
    Read(std::as_writable_bytes(std::span(text)));
    return text;
}

uint64_t ByteSource::ReadVarint()
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7)
    {
        std::byte byte{};
        Read(std::span(&byte, 1));
        number |= (std::to_integer<uint64_t>(byte) & 0x7f) << shift;
        if (byte < std::byte{0x80})
            return number;
    }
    ThrowMalformedMessage();
}

std::string CutOutElements(ByteSource& source, size_t end, MessageKind kind)
{
    return RewriteTensors(source, end, kind, CutOutOfTensor).bytes;
}

GappedMessage MakeRoomForElements(const std::string& outline, MessageKind kind, std::span<const ElementField> fields)
{
    std::istringstream stream(outline);
    ByteSource source(stream, outline.size());
    return RewriteTensors(source, outline.size(), kind, [&, next = size_t{0}](ByteSource& from, size_t end) mutable {
        const auto [number, bytes] = fields[next++];
        const std::string array = bytes == 0 ? "" : Varint(PackedElementsTag) + Varint(bytes);
        const std::string tensor =
            from.Read(end - from.Position()) + Varint(SizedTag(number)) + Varint(array.size() + bytes) + array;
        return GappedMessage{tensor, {tensor.size()}, bytes};
    });
}
} // namespace lockstep
