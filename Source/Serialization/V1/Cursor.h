// The fields of a V1 file: little-endian numbers, and strings of UTF-16 that end in a zero. Nothing has a tag or a
// length, so a node's fields can only be read by its operator's rules.
#pragma once

#include "Lockstep/NDArrayView.h"

#include <cstring>
#include <string_view>

namespace lockstep::v1
{
class Cursor
{
public:
    explicit Cursor(std::string_view bytes) : m_bytes(bytes), m_size(bytes.size()) {}

    template <typename T>
    T Read()
    {
        T value;
        const std::string_view bytes = Take(sizeof value);
        std::memcpy(&value, bytes.data(), bytes.size());
        return value;
    }

    bool Flag() { return Read<uint8_t>() != 0; }
    int Int() { return Read<int32_t>(); }
    size_t Size() { return Read<uint64_t>(); }
    std::wstring Text();

    /// Returns `count`, and throws if the rest of the file is too short for that many items.
    size_t CheckedCount(size_t count, size_t bytesEach) const;
    size_t Count(size_t bytesEach) { return CheckedCount(Size(), bytesEach); }

    std::vector<bool> Flags();
    std::vector<size_t> Sizes();

    /// The oldest files have the three sizes of an image in place of some shapes.
    CNTK::NDShape Shape(bool mayBeImage = false);

    /// Reads a matrix into host memory.
    CNTK::NDArrayViewPtr Matrix(CNTK::DataType type);

    bool HasMarkerAt(size_t offset, std::string_view marker) const;
    bool Skips(std::string_view marker);
    void Expect(std::string_view marker);

    /// Peeks at the element type of the next matrix. Before version 7, a file records its precision nowhere else.
    CNTK::DataType TypeOfNextMatrix() const;

    std::string_view Take(size_t count);
    size_t Offset() const { return m_size - m_bytes.size(); }

private:
    std::string_view m_bytes;
    size_t m_size;
};
} // namespace lockstep::v1
