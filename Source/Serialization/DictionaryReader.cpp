#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Dictionary/SharedView.h"
#include "Serialization/DictionaryFormat.h"
#include "Tensor/Elements.h"

#include <Stored.pb.h>

#include <cstring>
#include <fstream>
#include <optional>
#include <span>
#include <sstream>

using CNTK::Dictionary;
using CNTK::DictionaryValue;
using namespace std::string_view_literals;

namespace lockstep
{
namespace
{
// Returns nothing if the stream cannot seek.
std::optional<size_t> LengthLeft(std::istream& stream)
{
    const std::streamoff start = stream.tellg();
    const std::streamoff end = start < 0 ? -1 : std::streamoff(stream.seekg(0, std::ios::end).tellg());
    if (end >= 0 && stream.seekg(start, std::ios::beg))
        return end - start;
    stream.clear();
    return std::nullopt;
}

// A stream of known length, so that sizes in the data can be checked before anything is allocated.
class Source
{
public:
    Source(std::istream& stream, size_t length) : m_stream(stream), m_left(length) {}

    size_t Left() const { return m_left; }

    void Require(size_t bytes) const
    {
        if (bytes > m_left)
            ThrowRuntimeError("it is truncated or corrupt: it claims {} more bytes, but has {}", bytes, m_left);
    }

    void Read(void* destination, size_t bytes)
    {
        Require(bytes);
        if (!m_stream.read(static_cast<char*>(destination), static_cast<std::streamsize>(bytes)))
            ThrowRuntimeError("reading it failed: {}", std::strerror(errno));
        m_left -= bytes;
    }

    std::string Peek(size_t bytes)
    {
        std::string start(std::min(bytes, m_left), '\0');
        Read(start.data(), start.size());
        m_stream.seekg(-static_cast<std::streamoff>(start.size()), std::ios::cur);
        m_left += start.size();
        return start;
    }

private:
    std::istream& m_stream;
    size_t m_left;
};

// Every writer puts the version first, so the first two bytes reveal a file in another format.
void CheckSignature(std::string_view start)
{
    if (start.starts_with("\x08\x01") || start.starts_with("\x08\x02"))
        return;
    if (start.starts_with("B\0C\0N\0"sv))
        ThrowRuntimeError("it is a model in CNTK's older V1 format, and holds no dictionary: use Function::Load");
    constexpr std::array foreign{
        std::pair{"\x08"sv, "it is an ONNX model, which is out of scope, or has a format version above 2"},
        std::pair{"version https://git-lfs"sv, "it is only a Git LFS pointer: run git lfs pull"},
        std::pair{"PK\x03\x04"sv, "it is a zip archive, not a CNTK V2 file"},
        std::pair{"\x1f\x8b"sv, "it is compressed: run gunzip on it"},
    };
    for (const auto& [signature, cause] : foreign)
        if (start.starts_with(signature))
            ThrowRuntimeError("{}", cause);
    ThrowRuntimeError("{}", start.empty() ? "it is empty" : "it is not a CNTK V2 file");
}

bool IsLarge(std::string_view start)
{
    return start.starts_with(std::string_view(reinterpret_cast<const char*>(&LargeFileMark), sizeof LargeFileMark));
}

// Reads everything that is left. A pipe needs this, since its length is unknown until it has been read.
std::string RestOf(std::istream& stream)
{
    std::string bytes;
    for (std::vector<char> piece(size_t{1} << 16); stream;)
    {
        stream.read(piece.data(), std::ssize(piece));
        bytes.append(piece.data(), static_cast<size_t>(stream.gcount()));
        if (!IsLarge(bytes))
            CheckSignature(bytes);
    }
    if (stream.bad())
        ThrowRuntimeError("reading it failed");
    stream.clear();
    return bytes;
}

// Turns a message into a dictionary. It empties the message's tensors as it goes, so that no elements are held twice.
class Decoder
{
public:
    /// Elements that the message lacks come from `rest`.
    explicit Decoder(Source* rest) : m_rest(rest) {}

    Dictionary Decode(stored::Dictionary& message)
    {
        Dictionary dictionary;
        for (stored::Entry& entry : *message.mutable_entries())
            dictionary[ToWide(entry.key())] = Decode(*entry.mutable_value());
        return dictionary;
    }

    DictionaryValue Decode(stored::Value& message)
    {
        using Type = DictionaryValue::Type;
        switch (static_cast<Type>(message.type()))
        {
        case Type::None: return {};
        case Type::Bool: return message.boolean();
        case Type::Int: return message.integer();
        case Type::SizeT: return size_t{message.size()};
        case Type::Float: return message.float32();
        case Type::Double: return message.float64();
        case Type::String: return ToWide(message.text());
        case Type::NDShape: return Decode(message.shape());
        case Type::Axis: return Decode(message.axis());
        case Type::Vector: return Decode(*message.mutable_list());
        case Type::Dictionary: return Decode(*message.mutable_dictionary());
        case Type::NDArrayView: return SharedView(Decode(*message.mutable_tensor()));
        default: ThrowRuntimeError("it is corrupt: a value has the unknown type {}", message.type());
        }
    }

private:
    std::vector<DictionaryValue> Decode(stored::List& message)
    {
        std::vector<DictionaryValue> list;
        list.reserve(static_cast<size_t>(message.values_size()));
        for (stored::Value& value : *message.mutable_values())
            list.push_back(Decode(value));
        return list;
    }

    static NDShape Decode(const stored::Shape& message)
    {
        return std::vector<size_t>(message.dimensions().begin(), message.dimensions().end());
    }

    static CNTK::Axis Decode(const stored::Axis& message)
    {
        const CNTK::Axis axis(message.index());
        return axis.IsDynamicAxis() ? CNTK::Axis(ToWide(message.name()), message.is_ordered()) : axis;
    }

    NDArrayViewPtr Decode(stored::Tensor& message)
    {
        if (message.data_type() > static_cast<uint32_t>(DataType::Int16) || message.storage_format() != 0)
            ThrowRuntimeError("it is corrupt: a tensor has the element type {} and the storage format {}",
                              message.data_type(), message.storage_format());
        const auto type = static_cast<DataType>(message.data_type());
        const NDShape shape = Decode(message.shape());
        const size_t bytes = ByteSize(type, shape);
        const auto bytesOf = [](const auto& field) {
            return std::as_bytes(std::span(field.elements().data(), static_cast<size_t>(field.elements_size())));
        };
        const auto given = type == DataType::Float ? bytesOf(message.floats()) : bytesOf(message.doubles());
        const bool follows = m_rest && given.empty();
        if (follows)
            m_rest->Require(bytes);
        else if (given.size() != bytes)
            ThrowRuntimeError("it is corrupt: a tensor of {} has {} elements", Describe(shape),
                              given.size() / DataTypeSize(type));

        auto view = ViewOfStorage(type, shape, std::make_shared<Storage>(bytes));
        if (follows)
            m_rest->Read(WritableBytesOf(*view), bytes);
        else
            std::ranges::copy(given, WritableBytesOf(*view));
        message.Clear();
        return view;
    }

    Source* m_rest;
};
} // namespace

template <typename T>
T ReadStored(std::istream& stream)
{
    if (!stream)
        ThrowRuntimeError("the stream is not open, or has failed");
    const std::optional<size_t> length = LengthLeft(stream);
    if (!length)
    {
        std::istringstream copy(RestOf(stream));
        return ReadStored<T>(copy);
    }

    Source source(stream, *length);
    std::array<uint32_t, 2> header{};
    const bool isLarge = IsLarge(source.Peek(sizeof LargeFileMark));
    if (isLarge)
        source.Read(header.data(), sizeof header);
    CheckSignature(source.Peek(32));

    const size_t size = isLarge ? header[1] : source.Left();
    source.Require(size);
    if (size >= INT_MAX)
        ThrowRuntimeError("it is corrupt: a message of {} bytes is past protobuf's limit", size);
    std::conditional_t<std::is_same_v<T, Dictionary>, stored::Dictionary, stored::Value> message;
    {
        std::string bytes(size, '\0');
        source.Read(bytes.data(), size);
        if (!message.ParseFromString(bytes))
            ThrowRuntimeError("it is truncated or corrupt, or has more than {} levels", GreatestNesting);
    }
    T content = Decoder(isLarge ? &source : nullptr).Decode(message);
    if (source.Left() != 0)
        ThrowRuntimeError("it is corrupt: {} bytes follow the last tensor", source.Left());
    return content;
}

template Dictionary ReadStored(std::istream&);
template DictionaryValue ReadStored(std::istream&);

void ReadFile(const std::wstring& name, const std::function<void(std::istream&)>& read)
{
    try
    {
        if (std::filesystem::is_directory(PathOf(name)))
            ThrowRuntimeError("it is a folder");
        std::ifstream file(PathOf(name), std::ios::binary);
        if (!file)
            ThrowRuntimeError("{}", std::strerror(errno));
        read(file);
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("cannot load '{}': {}", ToUtf8(name), error.what());
    }
}
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
namespace
{
template <typename T>
std::istream& ReadInto(std::istream& stream, T& content)
{
    try
    {
        content = ReadStored<T>(stream);
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("cannot load from the stream: {}", error.what());
    }
    return stream;
}

template <typename T>
T Loaded(const std::wstring& filename)
{
    T content;
    ReadFile(filename, [&](std::istream& file) { content = ReadStored<T>(file); });
    return content;
}
} // namespace

std::istream& operator>>(std::istream& stream, Dictionary& dictionary)
{
    return ReadInto(stream, dictionary);
}

std::istream& operator>>(std::istream& stream, DictionaryValue& value)
{
    return ReadInto(stream, value);
}

Dictionary Dictionary::Load(const std::wstring& filename)
{
    return Loaded<Dictionary>(filename);
}

DictionaryValue DictionaryValue::Load(const std::wstring& filename)
{
    return Loaded<DictionaryValue>(filename);
}
} // namespace CNTK
