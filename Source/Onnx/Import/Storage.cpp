#include "Onnx/Import/Storage.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <sys/stat.h>

namespace lockstep::importer
{
namespace
{
using onnx::TensorProto;

constexpr int64_t FreeElements = int64_t{1} << 21;
constexpr int64_t ElementsPerByte = 4;

static_assert(std::endian::native == std::endian::little, "ONNX stores its elements in little-endian order");

float FromHalf(uint16_t bits)
{
    const int exponent = bits >> 10 & 31;
    const auto fraction = static_cast<float>(bits & 1023);
    const float size = exponent == 0   ? std::ldexp(fraction, -24)
                       : exponent < 31 ? std::ldexp(fraction + 1024, exponent - 25)
                       : fraction == 0 ? HUGE_VALF
                                       : NAN;
    return bits >> 15 != 0 ? -size : size;
}

template <typename Stored, typename Element, typename Decode = std::identity>
void Convert(std::string_view bytes, Element* elements, Decode decode = {})
{
    if constexpr (std::is_same_v<Stored, Element>)
    {
        std::memcpy(elements, bytes.data(), bytes.size());
        return;
    }
    for (size_t i = 0; i < bytes.size() / sizeof(Stored); ++i)
    {
        Stored stored;
        std::memcpy(&stored, bytes.data() + i * sizeof(Stored), sizeof(Stored));
        elements[i] = static_cast<Element>(decode(stored));
    }
}

template <typename Element>
void Decode(ElementType type, std::string_view bytes, Element* elements)
{
    switch (type)
    {
    case TensorProto::FLOAT: return Convert<float>(bytes, elements);
    case TensorProto::DOUBLE: return Convert<double>(bytes, elements);
    case TensorProto::FLOAT16: return Convert<uint16_t>(bytes, elements, FromHalf);
    case TensorProto::BFLOAT16:
        return Convert<uint16_t>(bytes, elements, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    case TensorProto::INT8: return Convert<int8_t>(bytes, elements);
    case TensorProto::INT16: return Convert<int16_t>(bytes, elements);
    case TensorProto::INT32: return Convert<int32_t>(bytes, elements);
    case TensorProto::INT64: return Convert<int64_t>(bytes, elements);
    case TensorProto::UINT16: return Convert<uint16_t>(bytes, elements);
    case TensorProto::UINT32: return Convert<uint32_t>(bytes, elements);
    case TensorProto::UINT64: return Convert<uint64_t>(bytes, elements);
    default: return Convert<uint8_t>(bytes, elements);
    }
}

// ONNX has a list for each of a few types, and keeps narrower elements in the low bytes of a wider list's entries.
std::string BytesOfList(const TensorProto& tensor)
{
    const size_t size = SizeOf(tensor.data_type());
    const auto bytesOf = [&](const auto& list) {
        if (size == sizeof(*list.data()) && !list.empty())
            return std::string(reinterpret_cast<const char*>(list.data()), static_cast<size_t>(list.size()) * size);
        std::string bytes;
        for (const auto& entry : list)
            bytes.append(reinterpret_cast<const char*>(&entry), size);
        return bytes;
    };
    switch (tensor.data_type())
    {
    case TensorProto::FLOAT: return bytesOf(tensor.float_data());
    case TensorProto::DOUBLE: return bytesOf(tensor.double_data());
    case TensorProto::INT64: return bytesOf(tensor.int64_data());
    case TensorProto::UINT32:
    case TensorProto::UINT64: return bytesOf(tensor.uint64_data());
    default: return bytesOf(tensor.int32_data());
    }
}

size_t ByteCount(const std::string& key, const std::string& text)
{
    size_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc() || end != text.data() + text.size())
        ThrowInvalidArgument("its external {} is {}, which is not a number of bytes", key, Quoted(text));
    return count;
}

// Resolves `location`, and throws if it does not lie within `folder`.
std::filesystem::path FileWithin(const std::filesystem::path& folder, const std::string& location)
{
    const std::filesystem::path relative = location;
    if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
        std::ranges::any_of(relative, [](const std::filesystem::path& part) { return part == ".."; }))
        ThrowInvalidArgument("its external file {} must be named by a relative path without '..'", Quoted(location));
    std::error_code error;
    std::filesystem::path file = std::filesystem::canonical(folder / relative, error);
    if (error)
        ThrowInvalidArgument("its external file {} cannot be read: {}", Quoted(location), error.message());
    const std::filesystem::path root = std::filesystem::canonical(folder);
    if (std::mismatch(root.begin(), root.end(), file.begin(), file.end()).first != root.end())
        ThrowInvalidArgument("its external file {} is a link out of the model's folder: copy the file there",
                             Quoted(location));
    return file;
}
} // namespace

bool IsFloating(ElementType type)
{
    return type == TensorProto::FLOAT || type == TensorProto::DOUBLE || type == TensorProto::FLOAT16 ||
           type == TensorProto::BFLOAT16;
}

size_t SizeOf(ElementType type)
{
    switch (type)
    {
    case TensorProto::BOOL:
    case TensorProto::INT8:
    case TensorProto::UINT8: return 1;
    case TensorProto::FLOAT16:
    case TensorProto::BFLOAT16:
    case TensorProto::INT16:
    case TensorProto::UINT16: return 2;
    case TensorProto::FLOAT:
    case TensorProto::INT32:
    case TensorProto::UINT32: return 4;
    case TensorProto::DOUBLE:
    case TensorProto::INT64:
    case TensorProto::UINT64: return 8;
    default:
        ThrowInvalidArgument("the element type {} is not supported", TensorProto::DataType_IsValid(type)
                                                                         ? std::string(TensorProto::DataType_Name(type))
                                                                         : std::to_string(type));
    }
}

std::string Quoted(std::string_view name)
{
    std::wstring text = ToWide(name.substr(0, 200));
    std::ranges::replace_if(text, [](wchar_t c) { return c < 0x20 || (c >= 0x7f && c < 0xa0); }, L'?');
    return "'" + ToUtf8(text) + "'";
}

std::wstring NameOf(std::string_view name)
{
    constexpr size_t longest = 1024;
    std::wstring wide = ToWide(name);
    if (wide.size() > longest)
        ThrowInvalidArgument("the name that begins with {} is longer than {} characters", Quoted(name), longest);
    return wide;
}

Dims DimsOf(const TensorProto& tensor)
{
    Dims dims(tensor.dims().begin(), tensor.dims().end());
    Count(dims);
    return dims;
}

Storage::Storage(std::filesystem::path folder, size_t modelBytes)
    : m_folder(std::move(folder)), m_budget(FreeElements + ElementsPerByte * static_cast<int64_t>(modelBytes))
{
}

void Storage::Spend(int64_t elements)
{
    if (elements > m_budget)
        ThrowInvalidArgument("the model's constants and graph would be far larger than its files");
    m_budget -= elements;
}

std::string Storage::ReadExternal(const TensorProto& tensor, size_t bytes)
{
    std::string location;
    size_t offset = 0;
    for (const onnx::StringStringEntryProto& entry : tensor.external_data())
    {
        if (entry.key() == "location")
            location = entry.value();
        else if (entry.key() == "offset")
            offset = ByteCount(entry.key(), entry.value());
        else if (entry.key() == "length" && ByteCount(entry.key(), entry.value()) != bytes)
            ThrowInvalidArgument("its external length is {}, but its shape needs {} bytes", entry.value(), bytes);
    }
    const std::filesystem::path path = FileWithin(m_folder, location);
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
        ThrowInvalidArgument("its external file {} is not a regular file", Quoted(location));
    if (const auto size = static_cast<size_t>(status.st_size); offset > size || bytes > size - offset)
        ThrowInvalidArgument("it needs {} bytes at offset {} of {}, which has only {}", bytes, offset, Quoted(location),
                             size);
    if (m_files.emplace(status.st_dev, status.st_ino).second)
        m_budget += ElementsPerByte * status.st_size;

    std::string content(bytes, '\0');
    std::ifstream file(path, std::ios::binary);
    if (!file.seekg(static_cast<std::streamoff>(offset)).read(content.data(), static_cast<std::streamsize>(bytes)))
        ThrowInvalidArgument("its external file {} cannot be read", Quoted(location));
    return content;
}

CNTK::NDArrayViewPtr Storage::Read(const TensorProto& tensor, CNTK::DataType type)
{
    try
    {
        const Dims dims = DimsOf(tensor);
        const size_t size = static_cast<size_t>(Count(dims)) * SizeOf(tensor.data_type());
        const bool isExternal = tensor.data_location() == TensorProto::EXTERNAL;
        const bool isRaw = !isExternal && tensor.has_raw_data();
        const std::string copy = isRaw ? "" : isExternal ? ReadExternal(tensor, size) : BytesOfList(tensor);
        const std::string_view bytes = isRaw ? std::string_view(tensor.raw_data()) : copy;
        if (bytes.size() != size)
            ThrowInvalidArgument("it has {} bytes, but the shape {} needs {}", bytes.size(), Describe(dims), size);
        Spend(Count(dims));

        auto view = std::make_shared<CNTK::NDArrayView>(type, ShapeOf(dims, true), CNTK::DeviceDescriptor::CPUDevice());
        if (type == CNTK::DataType::Float)
            Decode(tensor.data_type(), bytes, view->WritableDataBuffer<float>());
        else
            Decode(tensor.data_type(), bytes, view->WritableDataBuffer<double>());
        return view;
    }
    catch (const std::invalid_argument& error)
    {
        ThrowInvalidArgument("the tensor {}: {}", Quoted(tensor.name()), error.what());
    }
}
} // namespace lockstep::importer
