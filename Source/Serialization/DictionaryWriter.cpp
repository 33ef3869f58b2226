#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Serialization/DictionaryFormat.h"
#include "Tensor/Elements.h"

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
    std::vector<std::pair<const NDArrayView*, stored::Tensor*>> tensors;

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
        tensors.emplace_back(&view, &message);
    }
};

void AddElements(const NDArrayView& view, stored::Tensor& message)
{
    const size_t count = view.Shape().TotalSize();
    if (view.GetDataType() == DataType::Float)
        message.mutable_floats()->mutable_elements()->Add(view.DataBuffer<float>(), view.DataBuffer<float>() + count);
    else
        message.mutable_doubles()->mutable_elements()->Add(view.DataBuffer<double>(),
                                                           view.DataBuffer<double>() + count);
}

void WriteBytes(std::ostream& stream, const void* bytes, size_t count)
{
    stream.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count));
}
} // namespace

template <typename T>
void WriteStored(std::ostream& stream, const T& content, size_t largeFrom)
{
    std::conditional_t<std::is_same_v<T, Dictionary>, stored::Dictionary, stored::Value> message;
    Encoder encoder;
    encoder.Encode(content, message);
    const size_t outline = message.ByteSizeLong();
    if (outline >= INT_MAX)
        ThrowInvalidArgument("a dictionary cannot be saved with 2 GiB of things that are not tensors");

    // A tensor's elements also lengthen the size field of each message that encloses them.
    constexpr size_t growth = 4 * (3 * GreatestNesting + 8);
    size_t total = outline;
    for (const auto& [view, tensor] : encoder.tensors)
        total += ByteSize(view->GetDataType(), view->Shape()) + growth;

    if (total < largeFrom)
    {
        for (const auto& [view, tensor] : encoder.tensors)
            AddElements(*view, *tensor);
        message.SerializeToOstream(&stream);
        return;
    }
    const std::array header{LargeFileMark, static_cast<uint32_t>(outline)};
    WriteBytes(stream, header.data(), sizeof header);
    message.SerializeToOstream(&stream);
    for (const auto& [view, tensor] : encoder.tensors)
        WriteBytes(stream, BytesOf(*view), ByteSize(view->GetDataType(), view->Shape()));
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
    ReplaceFile(PathOf(filename), [&](std::ostream& file) { file << *this; });
}

void DictionaryValue::Save(const std::wstring& filename) const
{
    ReplaceFile(PathOf(filename), [&](std::ostream& file) { file << *this; });
}
} // namespace CNTK
