#include "Readers/Binary/CbfRecord.h"

#include "Base/Errors.h"
#include "Readers/Quoted.h"

#include <cmath>
#include <numeric>

namespace lockstep
{
namespace
{
// A record begins with its number of samples and, if it is sparse, its number of values.
size_t BytesOfCounts(const CbfStream& stream)
{
    return (stream.isSparse ? 2 : 1) * sizeof(uint32_t);
}

size_t ValuesOf(const char* record, const CbfStream& stream)
{
    return stream.isSparse ? NumberAt<uint32_t>(record, 1) : size_t{NumberAt<uint32_t>(record)} * stream.dimension;
}

template <typename Number>
void AppendUnaligned(std::vector<Number>& numbers, const char* bytes, size_t count)
{
    numbers.resize(numbers.size() + count);
    std::copy_n(bytes, count * sizeof(Number), reinterpret_cast<char*>(numbers.data() + numbers.size() - count));
}
} // namespace

const char* TakeRecord(CbfCursor& cursor, const CbfStream& stream)
{
    if (cursor.Unread().Size() < BytesOfCounts(stream))
        cursor.Fail(fmt::format("stream {} has fewer sequences than its chunk", Quoted(stream.name)));
    const char* counts = cursor.Peek(BytesOfCounts(stream), "a sequence").data();
    const size_t samples = NumberAt<uint32_t>(counts);
    const size_t values = std::min(ValuesOf(counts, stream), MostRecordBytes); // Capped, so `size` cannot overflow.
    const size_t size = BytesOfCounts(stream) + values * stream.ValueBytes() +
                        (stream.isSparse ? (values + samples) * sizeof(int32_t) : 0);
    if (size > std::min(cursor.Unread().Size(), MostRecordBytes))
        cursor.Fail(fmt::format("stream {} has a sequence of {} samples and {} values, which {}", Quoted(stream.name),
                                samples, ValuesOf(counts, stream),
                                size > cursor.Unread().Size() ? "overruns its chunk" : "is past the limit of 1 GiB"));
    return cursor.Take(size, "a sequence").data();
}

CbfRecord::CbfRecord(const char* bytes, const CbfStream& stream)
    : m_stream(stream), m_samples(NumberAt<uint32_t>(bytes)), m_valueCount(ValuesOf(bytes, stream)),
      m_values(bytes + BytesOfCounts(stream))
{
}

std::optional<std::string> CbfRecord::Fault() const
{
    if (m_samples == 0)
        return "has no samples";
    if (!m_stream.isSparse)
        return std::nullopt;
    for (size_t i = 0; i < m_valueCount; ++i)
        if (NumberAt<uint32_t>(Indices(), i) >= m_stream.dimension)
            return fmt::format("has the index {}, expected 0 to {}", NumberAt<int32_t>(Indices(), i),
                               m_stream.dimension - 1);
    size_t total = 0;
    for (size_t sample = 0; sample < m_samples; ++sample)
        total += NumberAt<uint32_t>(Counts(), sample);
    if (total != m_valueCount)
        return fmt::format("has {} values, but its samples add up to {}", m_valueCount, total);
    return std::nullopt;
}

bool CbfRecord::OverflowsFloats() const
{
    for (size_t i = 0; m_stream.hasDoubles && i < m_valueCount; ++i)
        if (const auto value = NumberAt<double>(m_values, i);
            std::isinf(static_cast<float>(value)) != std::isinf(value))
            return true;
    return false;
}

void CbfRecord::AppendTo(StreamSamples& samples) const
{
    if (m_stream.hasDoubles)
        for (size_t i = 0; i < m_valueCount; ++i)
            samples.values.push_back(static_cast<float>(NumberAt<double>(m_values, i)));
    else
        AppendUnaligned(samples.values, m_values, m_valueCount);
    if (!m_stream.isSparse)
        return;
    AppendUnaligned(samples.indices, Indices(), m_valueCount);
    size_t end = samples.values.size() - m_valueCount;
    for (size_t sample = 0; sample < m_samples; ++sample)
        samples.starts.push_back(end += NumberAt<uint32_t>(Counts(), sample));
}

void AppendRecord(const StreamSamples& samples, const StreamFormat& format, std::string& bytes)
{
    const size_t count = samples.values.size();
    if (!format.isSparse)
    {
        AppendNumber(bytes, static_cast<uint32_t>(count / format.shape.TotalSize()));
        bytes.append(reinterpret_cast<const char*>(samples.values.data()), count * sizeof(float));
        return;
    }

    // CNTK expects the indices of each sample to be sorted.
    const std::vector<size_t>& starts = samples.starts;
    std::vector<size_t> order(count);
    std::iota(order.begin(), order.end(), size_t{0});
    for (size_t sample = 0; sample + 1 < starts.size(); ++sample)
        std::sort(order.data() + starts[sample], order.data() + starts[sample + 1], [&](size_t left, size_t right) {
            return std::pair(samples.indices[left], left) < std::pair(samples.indices[right], right);
        });
    AppendNumber(bytes, static_cast<uint32_t>(starts.size() - 1));
    AppendNumber(bytes, static_cast<uint32_t>(count));
    for (const size_t entry : order)
        AppendNumber(bytes, samples.values[entry]);
    for (const size_t entry : order)
        AppendNumber(bytes, samples.indices[entry]);
    for (size_t sample = 0; sample + 1 < starts.size(); ++sample)
        AppendNumber(bytes, static_cast<uint32_t>(starts[sample + 1] - starts[sample]));
}
} // namespace lockstep
