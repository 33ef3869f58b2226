// Converts between the padded tensors of the public API and the packed rows that plans use.
#pragma once

#include "IR/Type.h"
#include "Tensor/SequenceLayout.h"
#include "Tensor/Storage.h"

namespace lockstep
{
/// Whether the view's memory already holds the packed, dense rows of `type`, so that no copy is needed.
bool IsPacked(const NDArrayView& padded, const SequenceLayout& layout, const ir::Type& type);

/// Copies the samples into `staging`, which must be on the view's device, and returns the packed rows.
const void* Pack(const NDArrayView& padded, const SequenceLayout& layout, const ir::Type& type, Workspace& staging);

/// Copies packed rows into a view on the same device. The view's padding is left unchanged.
void Unpack(const void* packed, const SequenceLayout& layout, const ir::Type& type, NDArrayView& padded);
} // namespace lockstep
