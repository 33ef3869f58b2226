// Converts a sparse view into the inputs that ir::Nonzeros describes.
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

/// Whether every column has at most one nonzero.
bool HasOnePerColumn(const NDArrayView& sparse);

/// Writes one part to the host memory `packed`, for samples of `sampleSize` elements. With `byColumn`, there is one
/// entry for each column of each row. Otherwise there is one for each element that the view stores, and elements in the
/// view's padding get the place -1.
void PackNonzeros(const NDArrayView& sparse, const SequenceLayout& layout, size_t sampleSize, bool byColumn,
                  NonzeroPart part, DataType element, void* packed);
} // namespace lockstep
