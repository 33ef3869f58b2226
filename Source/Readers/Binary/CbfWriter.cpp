#include "Readers/Binary/CbfWriter.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Readers/Binary/CbfRecord.h"

#include <ostream>
#include <utility>

namespace lockstep
{
CbfWriter::CbfWriter(std::ostream& output, std::vector<StreamFormat> streams, size_t chunkBytes)
    : m_output(output), m_streams(std::move(streams)), m_chunkBytes(chunkBytes), m_records(m_streams.size())
{
    if (m_streams.size() > MostCbfStreams)
        ThrowInvalidArgument("there are {} streams, more than the limit of {}", m_streams.size(), MostCbfStreams);
    for (const StreamFormat& stream : m_streams)
        if (const size_t size = ToUtf8(stream.name).size(); size == 0 || size > LongestCbfName)
            ThrowInvalidArgument("a stream's name has {} bytes, expected 1 to {}", size, LongestCbfName);
    if (chunkBytes == 0 || chunkBytes > MostRecordBytes) // This keeps a chunk's counts within 32 bits.
        ThrowInvalidArgument("a chunk must have from 1 to {} bytes, not {}", MostRecordBytes, chunkBytes);
    std::string preamble(CbfMagic);
    AppendNumber(preamble, CbfVersion);
    Write(preamble);
}

void CbfWriter::AddSequence(std::span<const StreamSamples> streams, size_t length)
{
    AppendNumber(m_lengths, static_cast<uint32_t>(length));
    m_samples += static_cast<uint32_t>(length);
    size_t size = m_lengths.size();
    for (size_t stream = 0; stream < streams.size(); ++stream)
    {
        const size_t before = m_records[stream].size();
        AppendRecord(streams[stream], m_streams[stream], m_records[stream]);
        if (m_records[stream].size() - before > MostRecordBytes)
            ThrowRuntimeError("stream '{}' has a sequence past the limit of 1 GiB", m_streams[stream].nameInFile);
        size += m_records[stream].size();
    }
    if (size >= m_chunkBytes)
        EndChunk();
}

void CbfWriter::Finish()
{
    if (!m_lengths.empty())
        EndChunk();
    std::string header(CbfMagic);
    AppendNumber(header, m_chunks);
    AppendNumber(header, static_cast<uint32_t>(m_streams.size()));
    for (const StreamFormat& stream : m_streams)
    {
        const std::string name = ToUtf8(stream.name);
        AppendNumber(header, static_cast<uint8_t>(stream.isSparse));
        AppendNumber(header, static_cast<uint32_t>(name.size()));
        header += name;
        AppendNumber(header, uint8_t{0}); // The element type: 0 means float.
        AppendNumber(header, static_cast<uint32_t>(stream.shape.TotalSize()));
    }
    header += m_table;
    AppendNumber(header, uint64_t{m_offset});
    Write(header);
}

void CbfWriter::EndChunk()
{
    ++m_chunks;
    AppendNumber(m_table, uint64_t{m_offset});
    AppendNumber(m_table, static_cast<uint32_t>(m_lengths.size() / sizeof(uint32_t)));
    AppendNumber(m_table, std::exchange(m_samples, 0));
    Write(m_lengths);
    m_lengths.clear();
    for (std::string& records : m_records)
    {
        Write(records);
        records.clear();
    }
}

void CbfWriter::Write(std::string_view bytes)
{
    m_output << bytes;
    m_offset += bytes.size();
}
} // namespace lockstep
