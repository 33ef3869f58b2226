// A pass over all the sequences of a CBF file, which holds one of them at a time.
#pragma once

#include "Readers/Binary/CbfRecord.h"

#include <functional>

namespace lockstep
{
struct CbfSequence
{
    uint64_t key = 0; ///< Its place in the file.
    const StoredChunk* chunk = nullptr;

    // One for each stream.
    std::vector<CbfRecord> records;
    std::vector<Range> bytes;
    std::vector<uint32_t> lengths;

    std::string fault; ///< Of its contents, with the place.
};

/// Throws at damage that hides where the next sequence is.
void ForEachSequence(const InputFile& file, const CbfHeader& header,
                     const std::function<void(const CbfSequence&)>& visit);

/// For a message, such as "path: sequence 7, at byte 120: stream 'x'".
std::string PlaceOfRecord(const InputFile& file, const CbfStream& stream, uint64_t key, size_t offset);
} // namespace lockstep
