// Between the padded tensors of the public API and the packed rows that plans use.
#pragma once

#include "IR/Type.h"
#include "Tensor/SequenceLayout.h"
#include "Tensor/Storage.h"

namespace lockstep
{
/// The samples of `padded` as dense rows of `type`. That is its own memory if possible, and else a copy in `staging`.
const void* Pack(const NDArrayView& padded, const SequenceLayout& layout, const ir::Type& type, Workspace& staging);

/// Leaves the padding as it is.
void Unpack(const void* packed, const SequenceLayout& layout, const ir::Type& type, NDArrayView& padded);
} // namespace lockstep
