#include "Tensor/Elements.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>
#include <cmath>

namespace CNTK
{
float16::float16(double /*value*/)
{
    lockstep::RequireReal(DataType::Float16);
}

const char* DataTypeName(DataType dataType)
{
    constexpr std::array names{"Unknown", "Float", "Double", "UChar", "Float16", "Int8", "Int16"};
    return names.at(static_cast<size_t>(dataType));
}

size_t DataTypeSize(DataType dataType)
{
    switch (dataType)
    {
    case DataType::Float: return sizeof(float);
    case DataType::Double: return sizeof(double);
    case DataType::UChar:
    case DataType::Int8: return 1;
    case DataType::Float16:
    case DataType::Int16: return 2;
    default: lockstep::ThrowLogicError("the element type Unknown has no size");
    }
}

bool Internal::AreEqual(const NDArrayView& view1, const NDArrayView& view2, double relativeTolerance,
                        double absoluteTolerance)
{
    if (view1.GetDataType() != view2.GetDataType() || view1.Shape() != view2.Shape())
        return false;
    const auto elementsOf = [](const NDArrayView& view) {
        std::vector<double> elements(view.Shape().TotalSize());
        lockstep::ReadElements(view, 0, elements.size(), DataType::Double, elements.data());
        return elements;
    };
    return std::ranges::equal(elementsOf(view1), elementsOf(view2), [&](double a, double b) {
        return a == b ||
               std::abs(a - b) <= std::max(absoluteTolerance, relativeTolerance * std::max(std::abs(a), std::abs(b)));
    });
}
} // namespace CNTK

namespace lockstep
{
namespace
{
// Returns the column starts, the row indices and the elements. A dense view has only the last.
std::array<Storage*, 3> StoragesOf(const NDArrayView& view)
{
    return Access::SparseParts(view);
}

template <typename From, typename To>
void ReadSparse(const NDArrayView& view, size_t first, size_t count, To* destination)
{
    const auto [values, columnStarts, rowIndices, valueCount] = view.SparseCSCDataBuffers<From>();
    const size_t height = view.Shape()[0];
    std::fill_n(destination, count, To{0});
    for (size_t column = first / height; column < (first + count) / height; ++column, destination += height)
        for (auto i = columnStarts[column]; i < columnStarts[column + 1]; ++i)
            destination[rowIndices[i]] += static_cast<To>(values[i]);
}
} // namespace

void RequireReal(DataType type)
{
    if (type == DataType::Float16)
        ThrowInvalidArgument("Float16 as a storage type is not supported, and out of scope: use Float or Double");
    if (type != DataType::Float && type != DataType::Double)
        ThrowInvalidArgument("the element type {} is not supported: use Float or Double", DataTypeName(type));
}

size_t ByteSize(DataType type, const NDShape& shape)
{
    RequireReal(type);
    size_t bytes = 0;
    if (__builtin_mul_overflow(shape.TotalSize(), DataTypeSize(type), &bytes))
        ThrowInvalidArgument("a tensor of shape {} is too large to address", Describe(shape));
    return bytes;
}

bool HaveSameExtents(const NDShape& a, const NDShape& b)
{
    const auto extent = [](const NDShape& shape, size_t axis) { return axis < shape.Rank() ? shape[axis] : 1; };
    for (size_t axis = 0; axis < std::max(a.Rank(), b.Rank()); ++axis)
        if (extent(a, axis) != extent(b, axis))
            return false;
    return true;
}

SparseColumns ColumnsOnHost(const NDArrayView& view)
{
    const auto indicesIn = [](const Storage* storage) {
        return std::span(reinterpret_cast<const CNTK::SparseIndexType*>(storage->OnHost()),
                         storage->Bytes() / sizeof(CNTK::SparseIndexType));
    };
    const auto [starts, rows, values] = StoragesOf(view);
    return {indicesIn(starts), indicesIn(rows), values->OnHost()};
}

DeferredElements* DeferredOf(const NDArrayView& view)
{
    return StoragesOf(view).back()->Deferred();
}

NDArrayViewPtr OnDevice(const NDArrayViewPtr& view, const DeviceDescriptor& device)
{
    return view->Device() == device ? view : view->DeepClone(device);
}

void ReadElements(const NDArrayView& view, size_t first, size_t count, DataType type, void* destination)
{
    if (count == 0)
        return;
    if (IsGpu(view.Device()))
        return ReadElements(*view.DeepClone(DeviceDescriptor::CPUDevice()), first, count, type, destination);
    WithElementType(view.GetDataType(), [&]<typename From> {
        WithElementType(type, [&]<typename To> {
            if (view.IsSparse())
                ReadSparse<From>(view, first, count, static_cast<To*>(destination));
            else if (view.DataBuffer<From>() + first != destination)
                std::copy_n(view.DataBuffer<From>() + first, count, static_cast<To*>(destination));
        });
    });
}
} // namespace lockstep
