// Between the padded tensors of the public API and the packed rows that plans use.
#pragma once

#include "IR/Type.h"
#include "Tensor/SequenceLayout.h"
#include "Tensor/Storage.h"

namespace lockstep
{
/// Whether a view already is the dense rows of `type`.
bool IsPacked(const NDArrayView& padded, const SequenceLayout& layout, const ir::Type& type);

/// Copies the samples into `staging`, which is on the view's device.
const void* Pack(const NDArrayView& padded, const SequenceLayout& layout, const ir::Type& type, Workspace& staging);

/// Leaves the padding as it is. Both are on one device.
void Unpack(const void* packed, const SequenceLayout& layout, const ir::Type& type, NDArrayView& padded);
} // namespace lockstep
