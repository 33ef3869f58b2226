// Tensors whose elements move in small pieces, so that saving or restoring them needs no second copy in memory.
//
// A deferred view has a type and a shape, but no memory. To save, a dictionary holds deferred views that read from the
// live weights. To restore, it holds deferred views of the file, and the code that takes the dictionary only registers
// where the elements are to go. Nothing is overwritten until the owner of the dictionary delivers them.
#pragma once

#include "Tensor/Elements.h"

#include <functional>
#include <vector>

namespace lockstep
{
/// Offsets count bytes from the tensor's first element. A piece is in host memory, and consists of whole elements.
using PieceReader = std::function<void(size_t offset, std::span<std::byte> piece)>;
using PieceReceiver = std::function<void(size_t offset, std::span<const std::byte> piece)>;

struct DeferredElements
{
    PieceReader read;          ///< It is empty on a rank that cannot reach the elements.
    bool isCollective = false; ///< Whether all ranks must call `read` together.
    std::vector<PieceReceiver> receivers{};
};

NDArrayViewPtr DeferredView(DataType type, const NDShape& shape, DeferredElements elements);

/// Returns a deferred view that reads from `view`, which must be dense and may be on any device.
NDArrayViewPtr Deferring(const NDArrayViewPtr& view);

/// Reads a piece of a dense view, which may be deferred or on any device.
void ReadPiece(const NDArrayView& view, size_t offset, std::span<std::byte> piece);

/// Passes `bytes` bytes from `read` to `receive`, one piece at a time.
void CopyInPieces(size_t bytes, const PieceReader& read, const PieceReceiver& receive);

/// Passes all the elements of a dense view to `receive`.
void ForEachPiece(const NDArrayView& view, const PieceReceiver& receive);

/// Works like `to->CopyFrom(from)`. If `from` is deferred, the copy is made only when its elements are delivered.
void CopyOnDelivery(const NDArrayViewPtr& to, const NDArrayView& from);
} // namespace lockstep
