// The header of CNTK's binary format (CBF), version 1. Documentation/DataFiles.md describes the layout. Every size and
// offset in a file is checked before it is used.
#pragma once

#include "Base/Arithmetic.h"
#include "Readers/InputFile.h"

#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

namespace lockstep
{
static_assert(std::endian::native == std::endian::little);

constexpr std::string_view CbfMagic = "nib_ktnc";
constexpr uint32_t CbfVersion = 1;

/// The size limit for a record, which is one stream of one sequence.
constexpr size_t MostRecordBytes = size_t{1} << 30;
constexpr size_t MostCbfStreams = 4096;
constexpr size_t LongestCbfName = 4096;

/// Whether the name is valid UTF-8 of at most LongestCbfName bytes.
bool FitsCbfName(std::string_view name);

struct CbfStream
{
    std::string name;
    uint32_t dimension = 0;
    bool isSparse = false;
    bool hasDoubles = false;

    size_t ValueBytes() const { return hasDoubles ? sizeof(double) : sizeof(float); }
};

struct StoredChunk
{
    Range bytes;
    uint32_t sequences = 0;
};

/// ReadCbfHeader guarantees that the chunks are in order and lie within the file.
struct CbfHeader
{
    std::vector<CbfStream> streams;
    std::vector<StoredChunk> chunks;
};

/// Reads element `index` of an array of numbers. It copies the bytes, because nothing in a CBF file is aligned.
template <typename Number>
Number NumberAt(const char* bytes, size_t index = 0)
{
    Number number{};
    std::memcpy(&number, bytes + index * sizeof(Number), sizeof(Number));
    return number;
}

/// Reads a byte range of the file from front to back, and throws rather than read past its end.
class CbfCursor
{
public:
    /// The file is read `block` bytes at a time. A view from Peek or Take is valid until the next call or, if `block`
    /// covers the whole range, for as long as the cursor lives.
    CbfCursor(const InputFile& file, Range bytes, size_t block = size_t{64} << 10)
        : m_file(file), m_unread(bytes), m_block(block)
    {
    }

    Range Unread() const { return m_unread; }

    /// Peek returns the next `count` bytes, and Take also moves past them. `what` names the bytes in an error message.
    std::string_view Peek(size_t count, std::string_view what);
    std::string_view Take(size_t count, std::string_view what);

    template <typename Number>
    Number Take(std::string_view what)
    {
        return NumberAt<Number>(&Take(sizeof(Number), what).front());
    }

    [[noreturn]] void Fail(std::string_view cause) const;

private:
    const InputFile& m_file;
    Range m_unread;
    size_t m_block;
    std::vector<char> m_buffer;
    size_t m_bufferOffset = 0;
};

CbfHeader ReadCbfHeader(const InputFile& file);
} // namespace lockstep
