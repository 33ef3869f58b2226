// The sequences of a CTF file, one at a time. Consecutive lines with the same id make one; without ids, each line does.
#pragma once

#include "Readers/LineReader.h"
#include "Readers/Text/CtfValues.h"

namespace lockstep
{
/// Where a sequence begins: all that is needed to read on from there.
struct CtfPlace
{
    uint64_t offset = 0;
    uint64_t line = 1;
    uint64_t dataLinesBefore = 0;
    std::optional<bool> usesIds{}; ///< As in CNTK, ids count only if the file's first sample has one.
};

struct CtfSequence
{
    CtfPlace place;
    uint64_t end = 0; ///< The offset after its last line.
    uint64_t lastLine = 0;
    uint64_t key = 0;
    std::vector<uint32_t> lengths;
    std::vector<StreamSamples> samples; ///< Only with CtfDepth::Parse.

    std::string fault;            ///< The first, with its file and line.
    bool lacksSizeStream = false; ///< That is no fault, but it is left out, as in CNTK.

    bool IsUsable() const { return fault.empty() && !lacksSizeStream; }
};

enum class CtfDepth : uint8_t
{
    Outline, ///< The numbers are not looked at.
    Check,
    Parse,
};

class CtfSequences
{
public:
    /// The streams must outlive it.
    CtfSequences(std::shared_ptr<const InputFile> file, std::span<const StreamFormat> streams, CtfDepth depth,
                 const CtfPlace& start = {}, uint64_t end = UINT64_MAX);

    /// Null at the end. It is valid until the next call. Reading can go on after a faulty sequence.
    const CtfSequence* Next();

    /// The first end of a line at or after `offset` that the last sequence does not reach past, or 0 if the next
    /// sequence comes sooner. The offset must be given before the sequence is read.
    void SeekCutFrom(uint64_t offset) { m_cutFrom = offset; }
    uint64_t Cut() const { return m_cut; }

    /// One of each kind, with its file and line.
    const std::vector<std::string>& Warnings() const { return m_warnings; }

private:
    bool ReadLine();
    bool HasData() const { return m_line.HasData() || !m_lineFault.empty(); }
    bool Continues() const;
    void Begin();
    void AddLine();
    void AddFields();
    void Finish();
    [[noreturn]] void ReportMissing(const StreamFormat& stream) const;
    void WarnOnce(bool& hasWarned, std::string_view problem);

    LineReader m_lines;
    std::span<const StreamFormat> m_streams;
    CtfDepth m_depth;
    size_t m_sizeStream;

    CtfLine m_line;
    std::string m_lineFault;
    CtfPlace m_place; // Of the line.
    bool m_isLinePending = false;
    std::vector<uint8_t> m_has;

    CtfSequence m_sequence;
    size_t m_sequenceLines = 0;
    uint64_t m_cutFrom = UINT64_MAX;
    uint64_t m_cut = 0;

    CtfRemarks m_remarks;
    std::vector<std::string> m_warnings;
    bool m_hasWarnedOfIds = false;
    bool m_hasWarnedOfPadding = false;
    bool m_hasWarnedOfOverflow = false;
};
} // namespace lockstep
