// One stream of one sequence, as a CBF file stores it.
#pragma once

#include "Readers/Binary/CbfLayout.h"
#include "Readers/DataFile.h"

#include <optional>

namespace lockstep
{
/// Throws unless the whole record lies in the cursor's range.
const char* TakeRecord(CbfCursor& cursor, const CbfStream& stream);

class CbfRecord
{
public:
    /// Over what TakeRecord returned.
    CbfRecord(const char* bytes, const CbfStream& stream);

    uint32_t Samples() const { return m_samples; }
    size_t Values() const { return m_valueCount; }

    /// Why it cannot be read, in words that follow the stream's name.
    std::optional<std::string> Fault() const;

    bool OverflowsFloats() const;

    /// It must have no fault.
    void AppendTo(StreamSamples& samples) const;

private:
    const char* Indices() const { return m_values + m_valueCount * m_stream.ValueBytes(); }
    const char* Counts() const { return Indices() + m_valueCount * sizeof(int32_t); }

    const CbfStream& m_stream;
    uint32_t m_samples;
    size_t m_valueCount;
    const char* m_values;
};

/// Appends the record of all of `samples`, in floats.
void AppendRecord(const StreamSamples& samples, const StreamFormat& format, std::string& bytes);

template <typename Number>
void AppendNumber(std::string& bytes, Number number)
{
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}
} // namespace lockstep
