// A record is one stream of one sequence, as a CBF file stores it.
#pragma once

#include "Readers/Binary/CbfLayout.h"
#include "Readers/DataFile.h"

#include <optional>

namespace lockstep
{
/// Moves the cursor past a record and returns its bytes. Throws unless the whole record lies in the cursor's range.
const char* TakeRecord(CbfCursor& cursor, const CbfStream& stream);

class CbfRecord
{
public:
    /// `bytes` must come from TakeRecord. They are not copied.
    CbfRecord(const char* bytes, const CbfStream& stream);

    uint32_t Samples() const { return m_samples; }
    size_t Values() const { return m_valueCount; }

    /// Returns what is wrong with the record, if anything, as words that can follow the stream's name in a message.
    std::optional<std::string> Fault() const;

    /// Whether the record has a finite double that is too large for a float.
    bool OverflowsFloats() const;

    /// Appends the record's samples as floats. The record must have no fault.
    void AppendTo(StreamSamples& samples) const;

private:
    const char* Indices() const { return m_values + m_valueCount * m_stream.ValueBytes(); }
    const char* Counts() const { return Indices() + m_valueCount * sizeof(int32_t); }

    const CbfStream& m_stream;
    uint32_t m_samples;
    size_t m_valueCount;
    const char* m_values;
};

/// Encodes all of `samples` as one record of floats, and appends it to `bytes`.
void AppendRecord(const StreamSamples& samples, const StreamFormat& format, std::string& bytes);

template <typename Number>
void AppendNumber(std::string& bytes, Number number)
{
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}
} // namespace lockstep
