// Scans all the sequences of a CBF file, with only one of them in memory at a time.
#pragma once

#include "Readers/Binary/CbfRecord.h"

#include <functional>

namespace lockstep
{
struct CbfSequence
{
    uint64_t key = 0; ///< The sequence's index in the file.
    const StoredChunk* chunk = nullptr;

    /// Each of these has one entry for each stream.
    std::vector<CbfRecord> records;
    std::vector<Range> bytes;
    std::vector<uint32_t> lengths;

    std::string fault; ///< The first fault in the sequence's contents, with its location, or empty.
};

/// Calls `visit` for each sequence, including faulty ones. Throws if damage makes the next sequence impossible to find.
void ForEachSequence(const InputFile& file, const CbfHeader& header,
                     const std::function<void(const CbfSequence&)>& visit);

/// Describes a record's location for a message, such as "path: sequence 7, at byte 120: stream 'x'".
std::string PlaceOfRecord(const InputFile& file, const CbfStream& stream, uint64_t key, size_t offset);
} // namespace lockstep
