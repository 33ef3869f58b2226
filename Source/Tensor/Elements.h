// Access to the elements of an NDArrayView, whose element type is known only at run time.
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

/// Throws unless `type` is Float or Double, the two types that a tensor can hold.
void RequireReal(DataType type);

/// Calls the template lambda `body` with float or double as its template argument, according to `type`.
template <typename Body>
decltype(auto) WithElementType(DataType type, const Body& body)
{
    if (type == DataType::Float)
        return body.template operator()<float>();
    RequireReal(type);
    return body.template operator()<double>();
}

/// Returns the size in bytes of a dense tensor. Throws if that overflows a size_t.
size_t ByteSize(DataType type, const NDShape& shape);

/// Returns whether the shapes are equal apart from trailing dimensions of size 1.
bool HaveSameExtents(const NDShape& a, const NDShape& b);

/// These two return the address of a dense view's elements, on the view's device. They throw for a sparse view.
inline const std::byte* BytesOf(const NDArrayView& view)
{
    return static_cast<const std::byte*>(Access::Elements(view, false));
}

inline std::byte* WritableBytesOf(NDArrayView& view)
{
    return static_cast<std::byte*>(Access::Elements(view, true));
}

/// A dense view that begins `byteOffset` bytes into `storage`, and keeps the storage alive.
inline NDArrayViewPtr ViewOfStorage(DataType type, const NDShape& shape, std::shared_ptr<Storage> storage,
                                    size_t byteOffset = 0)
{
    return Access::Make<NDArrayView>(type, shape, std::move(storage), byteOffset);
}

/// The three arrays of a matrix in compressed sparse column (CSC) format.
struct SparseColumns
{
    std::span<const CNTK::SparseIndexType> starts;
    std::span<const CNTK::SparseIndexType> rows;
    const void* values;
};

/// Returns the arrays of a sparse view in host memory. A view on a GPU keeps a copy there, so nothing is transferred.
SparseColumns ColumnsOnHost(const NDArrayView& view);

/// Returns null unless the view is deferred. See DeferredElements.h.
DeferredElements* DeferredOf(const NDArrayView& view);

/// Returns `view` if it is already on `device`, and otherwise a copy of it there.
NDArrayViewPtr OnDevice(const NDArrayViewPtr& view, const DeviceDescriptor& device);

/// Copies `count` elements of a view, starting at index `first`, to the host memory `destination`, converting them to
/// `type`. A sparse view is expanded to dense elements, and for one the range must cover whole columns.
void ReadElements(const NDArrayView& view, size_t first, size_t count, DataType type, void* destination);
} // namespace lockstep
