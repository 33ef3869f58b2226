// CNTK's text format, with one sample on each line: |name 1 2 3 |other 4:1
#pragma once

#include "Readers/Chunk.h"

namespace lockstep
{
/// A chunk ends with the first line that reaches `chunkBytes` of the file. Throws at the first fault.
std::vector<Chunk> ParseCtf(const std::string& path, const std::vector<StreamFormat>& streams, size_t chunkBytes);
} // namespace lockstep
