// CNTK's text format. Consecutive lines with the same id make a sequence; without ids, each line is one.
#pragma once

#include "Readers/Chunk.h"

namespace lockstep
{
/// A chunk ends with the first sequence that reaches `chunkBytes` of the file. Throws at the first fault.
Corpus ParseCtf(const std::string& path, const std::vector<StreamFormat>& streams, size_t chunkBytes);
} // namespace lockstep
