// The element type is a run-time value. These are the ways from it to typed or raw memory.
#pragma once

#include "Base/Access.h"
#include "Lockstep/NDArrayView.h"
#include "Tensor/Storage.h"

#include <span>

namespace lockstep
{
using CNTK::DataType;
using CNTK::NDArrayView;
using CNTK::NDArrayViewPtr;
using CNTK::NDShape;

/// Throws unless tensors can hold `type`.
void RequireReal(DataType type);

/// Calls `body.operator()<T>()` with float or double.
template <typename Body>
decltype(auto) WithElementType(DataType type, const Body& body)
{
    if (type == DataType::Float)
        return body.template operator()<float>();
    RequireReal(type);
    return body.template operator()<double>();
}

/// Throws if the number does not fit a size_t.
size_t ByteSize(DataType type, const NDShape& shape);

/// Whether the shapes are equal but for trailing ones.
bool HaveSameExtents(const NDShape& a, const NDShape& b);

/// These throw for a sparse view.
inline const std::byte* BytesOf(const NDArrayView& view)
{
    return static_cast<const std::byte*>(Access::Elements(view, false));
}

inline std::byte* WritableBytesOf(NDArrayView& view)
{
    return static_cast<std::byte*>(Access::Elements(view, true));
}

struct SparseColumns
{
    std::span<const CNTK::SparseIndexType> starts;
    std::span<const CNTK::SparseIndexType> rows;
    const void* values;
};

/// Of a sparse view on any device.
SparseColumns ColumnsOnHost(const NDArrayView& view);

/// The view itself, or a copy if it is on another device.
NDArrayViewPtr OnDevice(const NDArrayViewPtr& view, const DeviceDescriptor& device);

/// Writes `count` elements of a dense or sparse view, from `first` on, to the host as dense elements of `type`.
/// The range of a sparse view must be whole columns.
void ReadElements(const NDArrayView& view, size_t first, size_t count, DataType type, void* destination);
} // namespace lockstep
