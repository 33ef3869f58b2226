// Writes a CBF file of floats, with only one chunk in memory at a time.
#pragma once

#include "Readers/DataFile.h"

#include <iosfwd>

namespace lockstep
{
class CbfWriter
{
public:
    /// A chunk ends with the first sequence that brings it to `chunkBytes`.
    CbfWriter(std::ostream& output, std::vector<StreamFormat> streams, size_t chunkBytes);

    /// Appends a sequence. `length` is the length of its longest stream.
    void AddSequence(std::span<const StreamSamples> streams, size_t length);

    /// Writes the last chunk and the header, which comes at the end of the file.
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

    // The chunk that is being built.
    std::string m_lengths;
    std::vector<std::string> m_records;
    uint32_t m_samples = 0;
};
} // namespace lockstep
