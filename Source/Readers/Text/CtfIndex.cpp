#include "Readers/Text/CtfIndex.h"

#include "Readers/IndexCache.h"

#include <utility>

namespace lockstep
{
namespace
{
// It must change with the numbers that are stored, and with what counts as a fault.
constexpr size_t CtfIndexVersion = 1;

// Counts what is left out, and throws once that is too much.
class Omissions
{
public:
    Omissions(std::string path, std::span<const StreamFormat> streams, size_t maxErrors)
        : m_path(std::move(path)), m_maxErrors(maxErrors)
    {
        for (const StreamFormat& stream : streams)
            if (stream.definesSize)
                m_sizeStream = stream.nameInFile;
    }

    size_t Faults() const { return m_faults; }

    void Add(const CtfSequence& sequence)
    {
        if (sequence.lacksSizeStream)
        {
            if (m_unsized++ == 0)
                m_firstUnsizedLine = sequence.place.line;
            return;
        }
        if (++m_faults > m_maxErrors)
            ThrowPastMaxErrors(sequence.fault, m_maxErrors);
        if (m_firstFaults.size() < MostWarnings)
            m_firstFaults.push_back(sequence.fault);
    }

    [[noreturn]] void ReportNothingLeft() const
    {
        if (m_faults != 0)
            throw DataFault(m_firstFaults.front() + "; and the file has no sequence without a fault");
        if (m_unsized != 0)
            throw DataFault(fmt::format("{}:{}: stream '{}' is missing: the file has no samples of the stream that "
                                        "defines the minibatch size",
                                        m_path, m_firstUnsizedLine, m_sizeStream));
        throw DataFault(m_path + ": the file has no samples");
    }

    void Describe(std::vector<std::string>& warnings) const
    {
        for (const std::string& fault : m_firstFaults)
            warnings.push_back(fault + "; the sequence is left out");
        if (m_faults > MostWarnings)
            warnings.push_back(
                fmt::format("{}: {} more faulty sequences are left out", m_path, m_faults - MostWarnings));
        if (m_unsized != 0)
            warnings.push_back(fmt::format(
                "{}:{}: the sequence lacks stream '{}', which defines the minibatch size, and is left out ({} in all)",
                m_path, m_firstUnsizedLine, m_sizeStream, m_unsized));
    }

private:
    static constexpr size_t MostWarnings = 100;

    std::string m_path;
    std::string m_sizeStream;
    size_t m_maxErrors;
    size_t m_faults = 0;
    std::vector<std::string> m_firstFaults;
    size_t m_unsized = 0;
    size_t m_firstUnsizedLine = 0;
};

void AppendCtfChunk(std::vector<uint64_t>& numbers, const CtfExtent& extent, const ChunkSummary& summary)
{
    if (summary.sequences == 0)
        return;
    const CtfPlace& first = extent.first;
    numbers.insert(numbers.end(), {first.offset, first.line, first.dataLinesBefore, uint64_t{first.usesIds == true},
                                   extent.end, extent.lines, uint64_t{extent.hasFaults}});
    summary.AppendTo(numbers);
}

CtfExtent TakeCtfExtent(std::span<const uint64_t>& numbers)
{
    // Braces evaluate from left to right.
    return {{TakeNumber(numbers), TakeNumber(numbers), TakeNumber(numbers), TakeNumber(numbers) != 0},
            TakeNumber(numbers),
            TakeNumber(numbers),
            TakeNumber(numbers) != 0};
}

// The numbers are the count of faults, and then each chunk's extent and summary.
StoredIndex ScanCtf(const std::shared_ptr<const InputFile>& file, std::span<const StreamFormat> streams,
                    size_t chunkBytes, const OpenOptions& options)
{
    constexpr uint64_t progressBytes = uint64_t{1} << 20;
    IndexProgress progress(file->Path(), file->IsRegular() ? file->Size() : 0, options.showsProgress);
    Omissions omissions(file->Path(), streams, options.maxErrors);
    std::vector<uint64_t> numbers{0};
    CtfExtent extent;
    ChunkSummary summary;
    uint64_t reported = 0;

    CtfSequences sequences(file, streams, CtfDepth::Check);
    sequences.SeekCutFrom(chunkBytes);
    while (const CtfSequence* sequence = sequences.Next())
    {
        if (sequence->IsUsable())
        {
            if (summary.sequences == 0)
                extent = {sequence->place};
            extent.end = sequence->end;
            extent.lines = sequence->lastLine - extent.first.line + 1;
            summary.Add(sequence->key, sequence->lengths, streams);
        }
        else
        {
            omissions.Add(*sequence);
            extent.hasFaults = extent.hasFaults || !sequence->fault.empty();
        }
        if (sequences.Cut() != 0)
        {
            AppendCtfChunk(numbers, extent, std::exchange(summary, {}));
            sequences.SeekCutFrom(sequences.Cut() + chunkBytes);
        }
        if (sequence->end - reported >= progressBytes)
            progress.Reach(reported = sequence->end);
    }
    AppendCtfChunk(numbers, extent, summary);
    progress.Reach(UINT64_MAX);
    if (numbers.size() == 1)
        omissions.ReportNothingLeft();
    numbers.front() = omissions.Faults();
    StoredIndex index{std::move(numbers), sequences.Warnings()};
    omissions.Describe(index.warnings);
    return index;
}
} // namespace

CtfIndex IndexCtf(const std::shared_ptr<const InputFile>& file, std::span<const StreamFormat> streams,
                  size_t chunkBytes, const OpenOptions& options)
{
    std::string settings = fmt::format("CTF {}, chunks {}, errors {}", CtfIndexVersion, chunkBytes, options.maxErrors);
    for (const StreamFormat& stream : streams)
        settings +=
            fmt::format(" |{} {} {} {}", stream.nameInFile, stream.shape[0], stream.isSparse, stream.definesSize);
    const std::string fingerprint = FingerprintForCache(*file);
    const StoredIndex stored =
        CachedIndex(file->Path(), settings, fingerprint, [&] { return ScanCtf(file, streams, chunkBytes, options); });

    CtfIndex index;
    std::span<const uint64_t> numbers = stored.numbers;
    index.faults = TakeNumber(numbers);
    do
    {
        index.extents.push_back(TakeCtfExtent(numbers));
        index.summaries.push_back(ChunkSummary::TakeFrom(numbers));
    } while (!numbers.empty());
    index.fingerprint = fingerprint.empty() ? "" : settings + ", " + fingerprint;
    return index;
}
} // namespace lockstep
