#include "Runtime/Packing.h"

#include <algorithm>

namespace lockstep
{
const void* Pack(const NDArrayView& padded, const SequenceLayout& layout, const ir::Type& type, Workspace& staging)
{
    if (layout.IsSameAsPadded() && !padded.IsSparse() && padded.GetDataType() == type.element)
        return BytesOf(padded);
    const size_t size = type.RowSize();
    const size_t bytes = type.RowBytes();
    std::byte* packed = staging.Reserve(layout.Rows() * bytes);
    layout.ForEachSample([&](size_t row, size_t sample) {
        ReadElements(padded, sample * size, size, type.element, packed + row * bytes);
    });
    return packed;
}

void Unpack(const void* packed, const SequenceLayout& layout, const ir::Type& type, NDArrayView& padded)
{
    const size_t bytes = type.RowBytes();
    std::byte* samples = WritableBytesOf(padded);
    layout.ForEachSample([&](size_t row, size_t sample) {
        std::copy_n(static_cast<const std::byte*>(packed) + row * bytes, bytes, samples + sample * bytes);
    });
}
} // namespace lockstep
