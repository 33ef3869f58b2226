#include "Serialization/V1/Cursor.h"

#include "Base/Errors.h"
#include "Tensor/Elements.h"

namespace lockstep::v1
{
namespace
{
constexpr size_t LongestText = 65536; // BrainScript names a node by its whole path of calls.
constexpr size_t MostAxes = 64;

std::string MarkerBytes(std::string_view marker)
{
    std::string bytes;
    for (const char letter : marker)
        bytes.append({letter, '\0'});
    return bytes.append(2, '\0');
}
} // namespace

std::string_view Cursor::Take(size_t count)
{
    const std::string_view taken = m_bytes.substr(0, CheckedCount(count, 1));
    m_bytes.remove_prefix(count);
    return taken;
}

size_t Cursor::CheckedCount(size_t count, size_t bytesEach) const
{
    if (count > m_bytes.size() / bytesEach)
        ThrowRuntimeError("it is truncated or corrupt: at byte {} it needs {} more {}, but has {} bytes", Offset(),
                          count, bytesEach == 1 ? "bytes" : "items", m_bytes.size());
    return count;
}

std::wstring Cursor::Text()
{
    std::wstring text;
    for (auto unit = Read<uint16_t>(); unit != 0; unit = Read<uint16_t>())
    {
        if (text.size() == LongestText)
            ThrowRuntimeError("at byte {} a name has more than {} characters", Offset(), LongestText);
        if ((unit & 0xfc00) == 0xdc00 && !text.empty() && (text.back() & ~0x3ff) == 0xd800)
            text.back() = 0x10000 + ((text.back() & 0x3ff) << 10) + (unit & 0x3ff);
        else
            text.push_back(unit);
    }
    for (wchar_t& character : text)
        if ((character & ~0x7ff) == 0xd800)
            character = 0xfffd;
    return text;
}

std::vector<bool> Cursor::Flags()
{
    std::vector<bool> flags;
    for (const char flag : Take(Count(1)))
        flags.push_back(flag != 0);
    return flags;
}

std::vector<size_t> Cursor::Sizes()
{
    std::vector<size_t> sizes(Count(sizeof(uint64_t)));
    for (size_t& size : sizes)
        size = Size();
    return sizes;
}

CNTK::NDShape Cursor::Shape(bool mayBeImage)
{
    const size_t rank = Read<uint32_t>();
    if (mayBeImage && rank != 0 && m_bytes.starts_with(std::string_view("\0\0\0\0", 4)))
    {
        Take(4);
        const size_t height = Size();
        return {Size(), rank, height};
    }
    if (rank > MostAxes)
        ThrowRuntimeError("at byte {} a shape has {} axes, and the limit is {}", Offset(), rank, MostAxes);
    CNTK::NDShape shape(rank);
    for (size_t axis = 0; axis < rank; ++axis)
        shape[axis] = Read<uint32_t>();
    return shape;
}

CNTK::NDArrayViewPtr Cursor::Matrix(CNTK::DataType type)
{
    if (Read<char>() != 'd')
        ThrowRuntimeError("at byte {} there is no dense matrix", Offset());
    Expect("BMAT");
    const size_t elementSize = CNTK::DataTypeSize(type);
    if (const size_t given = Size(); given != elementSize)
        ThrowRuntimeError("its matrix has elements of {} bytes, and not of {}", given, elementSize);
    Text();
    Int();
    const size_t rows = Count(elementSize);
    const size_t columns = Size();
    if (rows == 0 || columns == 0)
        ThrowRuntimeError("its matrix is empty");
    const std::string_view elements = Take(CheckedCount(columns, rows * elementSize) * rows * elementSize);
    Expect("EMAT");

    auto matrix =
        std::make_shared<CNTK::NDArrayView>(type, CNTK::NDShape{rows, columns}, CNTK::DeviceDescriptor::CPUDevice());
    std::memcpy(WritableBytesOf(*matrix), elements.data(), elements.size());
    return matrix;
}

bool Cursor::HasMarkerAt(size_t offset, std::string_view marker) const
{
    return offset <= m_bytes.size() && m_bytes.substr(offset).starts_with(MarkerBytes(marker));
}

bool Cursor::Skips(std::string_view marker)
{
    if (!HasMarkerAt(0, marker))
        return false;
    Take(MarkerBytes(marker).size());
    return true;
}

void Cursor::Expect(std::string_view marker)
{
    if (!Skips(marker))
        ThrowRuntimeError("it is truncated or corrupt: at byte {} the marker {} is missing", Offset(), marker);
}

CNTK::DataType Cursor::TypeOfNextMatrix() const
{
    const std::string marker = MarkerBytes("BMAT");
    const size_t place = m_bytes.find(marker);
    const bool isDouble = place != std::string_view::npos && m_bytes.substr(place + marker.size()).starts_with('\x08');
    return isDouble ? CNTK::DataType::Double : CNTK::DataType::Float;
}
} // namespace lockstep::v1
