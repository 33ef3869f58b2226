// Taking a sparse view apart into the inputs that ir::Nonzeros describes.
#pragma once

#include "IR/Type.h"
#include "Tensor/SequenceLayout.h"

namespace lockstep
{
enum class NonzeroPart : uint8_t
{
    Places,
    Values,
    Owners,
};

/// Whether no column has more than one element.
bool HasOneToAColumn(const NDArrayView& sparse);

/// Writes one part to the host, for samples of `sampleSize` elements. With `byColumn` there is an entry for each column
/// of each row. Without, there is one for each element that the view stores, and those of its padding are none.
void PackNonzeros(const NDArrayView& sparse, const SequenceLayout& layout, size_t sampleSize, bool byColumn,
                  NonzeroPart part, DataType element, void* packed);
} // namespace lockstep
