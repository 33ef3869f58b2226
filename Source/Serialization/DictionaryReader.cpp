#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Dictionary/SharedView.h"
#include "Serialization/Checksum.h"
#include "Serialization/DictionaryFormat.h"
#include "Serialization/WireFormat.h"
#include "Tensor/DeferredElements.h"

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

// Every writer puts the version first, so the first two bytes reveal a file in another format.
void CheckSignature(std::string_view start)
{
    if (start.starts_with("\x08\x01") || start.starts_with("\x08\x02"))
        return;
    if (start.starts_with("B\0C\0N\0"sv))
        ThrowRuntimeError("it is a model in CNTK's older V1 format, and holds no dictionary: use Function::Load");
    constexpr std::array foreign{
        std::pair{"\x08"sv, "it is an ONNX model, which needs ModelFormat::ONNX, or has a format version above 2"},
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

// Turns a message into a dictionary.
class Decoder
{
public:
    using MakeTensor = std::function<NDArrayViewPtr(DataType, const NDShape&, const stored::Tensor&)>;

    explicit Decoder(MakeTensor makeTensor) : m_makeTensor(std::move(makeTensor)) {}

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
        default: return {}; // None, or a type that a later version added.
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
        return m_makeTensor(static_cast<DataType>(message.data_type()), Decode(message.shape()), message);
    }

    MakeTensor m_makeTensor;
};

// Reads a file of known length. The elements of a tensor are left to the caller, who is told where they are.
class StoredReader
{
public:
    using TensorAt = std::function<NDArrayViewPtr(DataType, const NDShape&, size_t position)>;

    explicit StoredReader(ByteSource& source, bool defers = false)
        : m_source(source), m_end(source.Length()), m_defers(defers)
    {
        const auto peek = [&](size_t bytes) {
            source.Seek(m_start);
            return source.Read(std::min(bytes, source.Length() - m_start));
        };
        std::array<uint32_t, 2> header{};
        m_isLarge = IsLarge(peek(sizeof LargeFileMark));
        if (m_isLarge)
        {
            source.Seek(0);
            source.Read(std::as_writable_bytes(std::span(header)));
            m_start = sizeof header;
            m_end = m_start + header[1];
        }
        CheckSignature(peek(32));
        source.Require(m_start, m_end - m_start);
        if (m_end - m_start >= INT_MAX)
            ThrowRuntimeError("it is corrupt: a message of {} bytes is past protobuf's limit", m_end - m_start);
    }

    // If there is a seal, Read goes on after it.
    Seal ReadSeal()
    {
        constexpr size_t longestSeal = 4096;
        const std::string key = ToUtf8(SealEntry.key);
        m_source.Seek(m_start);
        const std::string start = m_source.Read(std::min(m_end - m_start, 8 + key.size()));
        if (start.find(key) == std::string::npos || start[2] != '\x12') // That is the tag of an entry.
            return {};
        m_source.Seek(m_start + 3);
        const size_t size = m_source.ReadVarint();
        stored::Dictionary message;
        if (size > longestSeal || !message.add_entries()->ParseFromString(m_source.Read(size)))
            ThrowMalformedMessage();
        const Dictionary host = Decoder([](auto&&...) -> NDArrayViewPtr { ThrowMalformedMessage(); }).Decode(message);
        const Dictionary* seal = SealEntry.FindIn(host);
        if (!seal)
            return {};
        m_start = m_source.Position();
        return {ToUtf8(Entry<std::wstring>(*seal, L"id")), ToUtf8(Entry<std::wstring>(*seal, L"checksum"))};
    }

    void Verify(const Seal& seal)
    {
        if (seal == Seal())
            return;
        Checksum checksum;
        m_source.Seek(m_start);
        CopyInPieces(
            m_source.Length() - m_start, [&](size_t /*offset*/, std::span<std::byte> piece) { m_source.Read(piece); },
            [&](size_t /*offset*/, std::span<const std::byte> piece) { checksum.Add(piece); });
        if (checksum.Text() != seal.checksum)
            ThrowRuntimeError("it is truncated or corrupt: its checksum is {}, but was {} when it was saved. Use a "
                              "backup or an earlier checkpoint",
                              checksum.Text(), seal.checksum);
    }

    template <typename T>
    T Read(const TensorAt& tensorAt)
    {
        constexpr bool isDictionary = std::is_same_v<T, Dictionary>;
        std::conditional_t<isDictionary, stored::Dictionary, stored::Value> message;
        m_source.Seek(m_start);
        if (!message.ParseFromString(
                CutOutElements(m_source, m_end, isDictionary ? MessageKind::Dictionary : MessageKind::Value)))
            ThrowMalformedMessage();
        T content = Decoder(std::bind_front(&StoredReader::ReadTensor, this, tensorAt)).Decode(message);
        if (m_end != m_source.Length())
            ThrowRuntimeError("it is corrupt: {} bytes follow the last tensor", m_source.Length() - m_end);
        return content;
    }

private:
    NDArrayViewPtr ReadTensor(const TensorAt& tensorAt, DataType type, const NDShape& shape,
                              const stored::Tensor& message)
    {
        const size_t bytes = ByteSize(type, shape);
        const auto bytesOf = [](const auto& field) {
            return std::as_bytes(std::span(field.elements().data(), static_cast<size_t>(field.elements_size())));
        };
        const bool isFloat = type == DataType::Float;
        const auto inMessage = isFloat ? bytesOf(message.floats()) : bytesOf(message.doubles());
        const int field = isFloat ? stored::Tensor::kFloatsFieldNumber : stored::Tensor::kDoublesFieldNumber;
        const size_t cutOut = std::cmp_equal(message.extent().field(), field) ? message.extent().size() : 0;
        if (m_isLarge && inMessage.size() + cutOut == 0)
        {
            m_source.Require(m_end, bytes);
            return tensorAt(type, shape, std::exchange(m_end, m_end + bytes));
        }
        if (inMessage.size() + cutOut != bytes || (cutOut != 0 && cutOut != bytes))
            ThrowRuntimeError("it is corrupt: a tensor of {} has {} elements", Describe(shape),
                              (inMessage.size() + cutOut) / DataTypeSize(type));
        if (inMessage.empty())
            return tensorAt(type, shape, message.extent().offset());
        const NDArrayViewPtr view = ViewOfStorage(
            type, shape, std::make_shared<Storage>(bytes, DeviceDescriptor::CPUDevice(), Place{inMessage.data()}));
        return m_defers ? Deferring(view) : view;
    }

    ByteSource& m_source;
    size_t m_start = 0; // Where the message starts.
    size_t m_end;       // Where the message ends, and in a large file then the end of the last tensor that was read.
    bool m_defers;      // Whether the caller wants deferred tensors.
    bool m_isLarge = false;
};

std::ifstream OpenForReading(const std::filesystem::path& path)
{
    if (std::filesystem::is_directory(path))
        ThrowRuntimeError("it is a folder");
    std::ifstream file(path, std::ios::binary);
    if (!file)
        ThrowRuntimeError("{}", std::strerror(errno));
    return file;
}

decltype(auto) NamingFile(const std::filesystem::path& path, const auto& read)
{
    try
    {
        return read();
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("cannot load '{}': {}", path.string(), error.what());
    }
}

struct OpenFile
{
    explicit OpenFile(const std::filesystem::path& name)
        : path(name), stream(OpenForReading(name)), source(stream, LengthLeft(stream).value_or(0))
    {
    }

    std::filesystem::path path;
    std::ifstream stream;
    ByteSource source;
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

    ByteSource source(stream, *length);
    StoredReader reader(source);
    if constexpr (std::is_same_v<T, Dictionary>)
        reader.Verify(reader.ReadSeal());
    T content = reader.Read<T>([&](DataType type, const NDShape& shape, size_t position) {
        const auto elements = std::make_shared<Storage>(ByteSize(type, shape));
        source.Seek(position);
        source.Read({elements->Data(), elements->Bytes()});
        return ViewOfStorage(type, shape, elements);
    });
    source.Seek(*length);
    return content;
}

OpenedDictionary OpenStored(const std::filesystem::path& path, bool verifies)
{
    return NamingFile(path, [&] {
        const auto file = std::make_shared<OpenFile>(path);
        StoredReader reader(file->source, true);
        const Seal seal = reader.ReadSeal();
        if (verifies)
            reader.Verify(seal);
        const auto defer = [&](DataType type, const NDShape& shape, size_t position) {
            return DeferredView(type, shape, {[file, position](size_t offset, std::span<std::byte> piece) {
                                    file->source.Seek(position + offset);
                                    NamingFile(file->path, [&] { file->source.Read(piece); });
                                }});
        };
        return OpenedDictionary{reader.Read<Dictionary>(defer), seal};
    });
}

Seal SealOf(const std::filesystem::path& path)
{
    try
    {
        if (!std::filesystem::is_regular_file(path))
            return {};
        OpenFile file(path);
        return StoredReader(file.source).ReadSeal();
    }
    catch (const std::runtime_error&)
    {
        return {};
    }
}

Dictionary DecodeOutline(const std::string& outline,
                         const std::function<NDArrayViewPtr(DataType, const NDShape&)>& makeTensor)
{
    stored::Dictionary message;
    if (!message.ParseFromString(outline))
        ThrowMalformedMessage();
    return Decoder([&](DataType type, const NDShape& shape, const stored::Tensor& /*message*/) {
               return makeTensor(type, shape);
           })
        .Decode(message);
}

template Dictionary ReadStored(std::istream&);
template DictionaryValue ReadStored(std::istream&);

void ReadFile(const std::wstring& name, const std::function<void(std::istream&)>& read)
{
    NamingFile(PathOf(name), [&] {
        std::ifstream file = OpenForReading(PathOf(name));
        read(file);
    });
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
