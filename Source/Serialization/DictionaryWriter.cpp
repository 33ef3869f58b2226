#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Serialization/Checksum.h"
#include "Serialization/DictionaryFormat.h"
#include "Serialization/WireFormat.h"
#include "Tensor/DeferredElements.h"

#include <Stored.pb.h>

#include <map>
#include <ostream>

using CNTK::Dictionary;
using CNTK::DictionaryValue;

namespace lockstep
{
namespace
{
// Builds the message without the tensors' elements. The total size decides later whether they go inside it or after it.
class Encoder
{
public:
    std::vector<const NDArrayView*> tensors;

    void Encode(const Dictionary& dictionary, stored::Dictionary& message, size_t depth = 0)
    {
        std::map<std::string, const DictionaryValue*> sorted; // So that equal dictionaries give equal files.
        for (const auto& [key, value] : dictionary)
            sorted.emplace(ToUtf8(key), &value);
        message.set_version(DictionaryVersion);
        for (const auto& [key, value] : sorted)
        {
            stored::Entry& entry = *message.add_entries();
            entry.set_key(key);
            Encode(*value, *entry.mutable_value(), depth + 1);
        }
    }

    void Encode(const DictionaryValue& value, stored::Value& message, size_t depth = 0)
    {
        using Type = DictionaryValue::Type;
        if (depth > GreatestNesting)
            ThrowInvalidArgument("a dictionary cannot be saved with more than {} levels", GreatestNesting);
        message.set_version(DictionaryVersion);
        message.set_type(static_cast<uint32_t>(value.ValueType()));
        switch (value.ValueType())
        {
        case Type::None: return;
        case Type::Bool: return message.set_boolean(value.Value<bool>());
        case Type::Int: return message.set_integer(value.Value<int>());
        case Type::SizeT: return message.set_size(value.Value<size_t>());
        case Type::Float: return message.set_float32(value.Value<float>());
        case Type::Double: return message.set_float64(value.Value<double>());
        case Type::String: return message.set_text(ToUtf8(value.Value<std::wstring>()));
        case Type::NDShape: return Encode(value.Value<NDShape>(), *message.mutable_shape());
        case Type::Axis: return Encode(value.Value<CNTK::Axis>(), *message.mutable_axis());
        case Type::Vector: return Encode(value.Value<std::vector<DictionaryValue>>(), *message.mutable_list(), depth);
        case Type::Dictionary: return Encode(value.Value<Dictionary>(), *message.mutable_dictionary(), depth);
        case Type::NDArrayView: return Encode(value.Value<NDArrayView>(), *message.mutable_tensor());
        case Type::TrainingParameterSchedule: ThrowInvalidArgument("a schedule cannot be saved: store its Serialize()");
        }
    }

private:
    void Encode(const std::vector<DictionaryValue>& list, stored::List& message, size_t depth)
    {
        for (const DictionaryValue& value : list)
            Encode(value, *message.add_values(), depth + 1);
    }

    static void Encode(const NDShape& shape, stored::Shape& message)
    {
        message.mutable_dimensions()->Add(shape.Dimensions().begin(), shape.Dimensions().end());
    }

    static void Encode(const CNTK::Axis& axis, stored::Axis& message)
    {
        message.set_index(axis.StaticAxisIndex(false));
        message.set_name(ToUtf8(axis.Name()));
        message.set_is_ordered(axis.IsOrdered());
    }

    void Encode(const NDArrayView& view, stored::Tensor& message)
    {
        if (view.IsSparse())
            ThrowInvalidArgument("{} cannot be saved: copy it into a dense view", Describe(view));
        message.set_data_type(static_cast<uint32_t>(view.GetDataType()));
        Encode(view.Shape(), *message.mutable_shape());
        tensors.push_back(&view);
    }
};

using ByteSink = std::function<void(std::span<const std::byte>)>;

ByteSink SinkOf(std::ostream& stream)
{
    return [&stream](std::span<const std::byte> bytes) {
        stream.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    };
}

// Everything of a file but the elements of its tensors, which are read only as they are written.
class FileLayout
{
public:
    // Every message starts with the two bytes of its version. A seal goes between those and the body.
    static constexpr size_t VersionBytes = 2;

    template <typename T>
    FileLayout(const T& content, size_t largeFrom, size_t sealBytes = 0)
    {
        constexpr bool isDictionary = std::is_same_v<T, Dictionary>;
        std::conditional_t<isDictionary, stored::Dictionary, stored::Value> message;
        Encoder encoder;
        encoder.Encode(content, message);
        m_tensors = std::move(encoder.tensors);
        const size_t outline = message.ByteSizeLong() + sealBytes;
        if (outline >= INT_MAX)
            ThrowInvalidArgument("a dictionary cannot be saved with 2 GiB of things that are not tensors");

        // The elements also lengthen the size of each message around them.
        constexpr size_t growth = 4 * (3 * GreatestNesting + 8);
        size_t total = outline;
        std::vector<ElementField> fields;
        for (const NDArrayView* view : m_tensors)
        {
            fields.push_back({view->GetDataType() == DataType::Float ? stored::Tensor::kFloatsFieldNumber
                                                                     : stored::Tensor::kDoublesFieldNumber,
                              ByteSize(view->GetDataType(), view->Shape())});
            total += fields.back().bytes + growth;
        }
        if (total < largeFrom)
        {
            m_message = MakeRoomForElements(message.SerializeAsString(),
                                            isDictionary ? MessageKind::Dictionary : MessageKind::Value, fields);
            return;
        }
        m_header = {LargeFileMark, static_cast<uint32_t>(outline)};
        m_message.bytes = message.SerializeAsString();
        m_message.gaps.assign(m_tensors.size(), m_message.bytes.size());
    }

    void WriteHead(const ByteSink& sink) const
    {
        sink(std::as_bytes(std::span(m_header)));
        sink(std::as_bytes(std::span(m_message.bytes)).first(VersionBytes));
    }

    void WriteBody(const ByteSink& sink, Checksum* ofElements = nullptr) const
    {
        const std::span bytes = std::as_bytes(std::span(m_message.bytes));
        size_t done = VersionBytes;
        for (size_t i = 0; i < m_tensors.size(); done = m_message.gaps[i++])
        {
            sink(bytes.subspan(done, m_message.gaps[i] - done));
            ForEachPiece(*m_tensors[i], [&](size_t /*offset*/, std::span<const std::byte> piece) {
                sink(piece);
                if (ofElements)
                    ofElements->Add(piece);
            });
        }
        sink(bytes.subspan(done));
    }

private:
    std::vector<uint32_t> m_header; // Only a large file has one.
    GappedMessage m_message;
    std::vector<const NDArrayView*> m_tensors;
};

std::string BytesOfSeal(const Seal& seal)
{
    Dictionary host;
    SealEntry.AddTo(host).Add(L"id", ToWide(seal.id), L"checksum", ToWide(seal.checksum));
    return EncodeOutline(host).substr(FileLayout::VersionBytes);
}
} // namespace

Seal WriteSealed(std::ostream& stream, const Dictionary& content, const std::optional<std::string>& id,
                 size_t largeFrom)
{
    // The seal is written twice, first with blanks, because the checksum is known only at the end.
    const std::string blank(Checksum::Digits, ' ');
    const std::string blankSeal = BytesOfSeal({id.value_or(blank), blank});
    const FileLayout layout(content, largeFrom, blankSeal.size());
    const ByteSink write = SinkOf(stream);
    layout.WriteHead(write);
    const std::streampos place = stream.tellp();
    stream << blankSeal;
    Checksum checksum;
    Checksum ofElements;
    const auto addAndWrite = [&](std::span<const std::byte> bytes) {
        checksum.Add(bytes);
        write(bytes);
    };
    layout.WriteBody(addAndWrite, id ? nullptr : &ofElements);
    Seal seal{id.value_or(ofElements.Text()), checksum.Text()};
    stream.seekp(place) << BytesOfSeal(seal);
    return seal;
}

std::string ChecksumOf(const DictionaryValue& value)
{
    Checksum checksum;
    FileLayout(value, INT_MAX).WriteBody([&](std::span<const std::byte> bytes) { checksum.Add(bytes); });
    return checksum.Text();
}

std::string EncodeOutline(const Dictionary& content)
{
    stored::Dictionary message;
    Encoder().Encode(content, message);
    return message.SerializeAsString();
}

std::vector<const NDArrayView*> TensorsIn(const Dictionary& content)
{
    stored::Dictionary message;
    Encoder encoder;
    encoder.Encode(content, message);
    return std::move(encoder.tensors);
}

template <typename T>
void WriteStored(std::ostream& stream, const T& content, size_t largeFrom)
{
    const FileLayout layout(content, largeFrom);
    layout.WriteHead(SinkOf(stream));
    layout.WriteBody(SinkOf(stream));
}

template void WriteStored(std::ostream&, const Dictionary&, size_t);
template void WriteStored(std::ostream&, const DictionaryValue&, size_t);
} // namespace lockstep

using namespace lockstep;

namespace CNTK
{
std::ostream& operator<<(std::ostream& stream, const Dictionary& dictionary)
{
    WriteStored(stream, dictionary);
    return stream;
}

std::ostream& operator<<(std::ostream& stream, const DictionaryValue& value)
{
    WriteStored(stream, value);
    return stream;
}

void Dictionary::Save(const std::wstring& filename) const
{
    // A program may edit the state file of a checkpoint in place, and the file must then still belong to its model.
    const std::filesystem::path path = OutputPathOf(filename);
    const std::string id = path.extension() == ".ckp" ? SealOf(path).id : "";
    ReplaceFile(path, [&](std::ostream& file) {
        if (id.empty())
            file << *this;
        else
            WriteSealed(file, *this, id);
    });
}

void DictionaryValue::Save(const std::wstring& filename) const
{
    ReplaceFile(OutputPathOf(filename), [&](std::ostream& file) { file << *this; });
}
} // namespace CNTK
