// Copies a share's samples into a Value.
#pragma once

#include "Readers/Share.h"
#include "Readers/StoragePool.h"

namespace lockstep
{
/// The pieces must be parsed. It is sample x steps x sequences, padded with zeros. It has a mask unless all sequences
/// are as long and begin here. Its data is null if there are no pieces.
CNTK::MinibatchData AssembleStream(const StreamFormat& format, size_t stream, const Share& share, StoragePool& pool);
} // namespace lockstep
