#include "Tensor/DeferredElements.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

namespace lockstep
{
NDArrayViewPtr DeferredView(DataType type, const NDShape& shape, DeferredElements elements)
{
    return ViewOfStorage(
        type, shape,
        std::make_shared<Storage>(std::make_shared<DeferredElements>(std::move(elements)), ByteSize(type, shape)));
}

NDArrayViewPtr Deferring(const NDArrayViewPtr& view)
{
    return DeferredView(view->GetDataType(), view->Shape(),
                        {[view](size_t offset, std::span<std::byte> piece) { ReadPiece(*view, offset, piece); }});
}

void ReadPiece(const NDArrayView& view, size_t offset, std::span<std::byte> piece)
{
    if (const DeferredElements* deferred = DeferredOf(view))
        return deferred->read(offset, piece);
    CopyBytes({piece.data()}, {BytesOf(view) + offset, view.Device()}, piece.size());
}

void CopyInPieces(size_t bytes, const PieceReader& read, const PieceReceiver& receive)
{
    constexpr size_t pieceSize = size_t{1} << 20;
    const Storage buffer(std::min(bytes, pieceSize));
    for (size_t offset = 0; offset < bytes; offset += pieceSize)
    {
        const std::span piece(buffer.Data(), std::min(pieceSize, bytes - offset));
        read(offset, piece);
        receive(offset, piece);
    }
}

void ForEachPiece(const NDArrayView& view, const PieceReceiver& receive)
{
    CopyInPieces(ByteSize(view.GetDataType(), view.Shape()), std::bind_front(ReadPiece, std::cref(view)), receive);
}

void CopyOnDelivery(const NDArrayViewPtr& to, const NDArrayView& from)
{
    DeferredElements* deferred = DeferredOf(from);
    if (!deferred)
        return to->CopyFrom(from);
    if (from.GetDataType() != to->GetDataType() || !HaveSameExtents(from.Shape(), to->Shape()))
        ThrowInvalidArgument("cannot copy {} into {}", Describe(from), Describe(*to));
    if (to->IsSparse()) // A sparse view can be replaced only as a whole.
    {
        const auto dense = std::make_shared<NDArrayView>(from.GetDataType(), from.Shape(), from.Device());
        CopyOnDelivery(dense, from);
        deferred->receivers.emplace_back([to, dense](size_t offset, std::span<const std::byte> piece) {
            if (offset + piece.size() == ByteSize(dense->GetDataType(), dense->Shape()))
                to->CopyFrom(*dense);
        });
        return;
    }
    deferred->receivers.emplace_back([to](size_t offset, std::span<const std::byte> piece) {
        CopyBytes({WritableBytesOf(*to) + offset, to->Device()}, {piece.data()}, piece.size());
    });
}
} // namespace lockstep
