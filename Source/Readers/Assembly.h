// Copies a share's samples into a Value.
#pragma once

#include "Readers/Share.h"
#include "Readers/StoragePool.h"

namespace lockstep
{
/// Gathers one stream of a share whose pieces have been parsed. The value has the shape sample x steps x sequences and
/// is padded with zeros. It has a mask unless all pieces have the same length and each begins its sequence. The
/// result's `data` is null if the share has no pieces.
CNTK::MinibatchData AssembleStream(const StreamFormat& format, size_t stream, const Share& share, StoragePool& pool);
} // namespace lockstep
