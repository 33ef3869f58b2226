// Writes a CBF file of floats, holding one chunk at a time.
#pragma once

#include "Readers/DataFile.h"

#include <iosfwd>

namespace lockstep
{
class CbfWriter
{
public:
    /// A chunk ends with the first sequence that reaches `chunkBytes`.
    CbfWriter(std::ostream& output, std::vector<StreamFormat> streams, size_t chunkBytes);

    /// `length` is that of its longest stream.
    void AddSequence(std::span<const StreamSamples> streams, size_t length);
    void Finish();

private:
    void EndChunk();
    void Write(std::string_view bytes);

    std::ostream& m_output;
    std::vector<StreamFormat> m_streams;
    size_t m_chunkBytes;
    size_t m_offset = 0;
    std::string m_table;
    uint32_t m_chunks = 0;

    // Of the chunk in hand.
    std::string m_lengths;
    std::vector<std::string> m_records;
    uint32_t m_samples = 0;
};
} // namespace lockstep
