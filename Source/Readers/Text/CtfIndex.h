// The one pass over a CTF file that finds its chunks, and every fault in it.
#pragma once

#include "Readers/Text/CtfSequences.h"

namespace lockstep
{
struct CtfExtent
{
    CtfPlace first;   ///< Of its first sequence.
    uint64_t end = 0; ///< Of its last.
    uint64_t lines = 0;
    bool hasFaults = false;
};

struct CtfIndex
{
    std::vector<CtfExtent> extents;
    std::vector<ChunkSummary> summaries;
    size_t faults = 0;
    std::string fingerprint;
};

/// A chunk ends with the first sequence that reaches `chunkBytes` of the file. The order of samples depends on these
/// cuts, and so does the meaning of every checkpoint.
CtfIndex IndexCtf(const std::shared_ptr<const InputFile>& file, std::span<const StreamFormat> streams,
                  size_t chunkBytes, const OpenOptions& options);
} // namespace lockstep
