// A tensor: a shape and an element type over storage that several views may share.
#pragma once

#include "Lockstep/DataType.h"
#include "Lockstep/Device.h"
#include "Lockstep/NDShape.h"

#include <array>
#include <tuple>

namespace CNTK
{
namespace Internal
{
/// Says whether a container keeps its elements in one block that an NDArrayView can refer to.
template <typename Container>
struct IsContiguous : std::false_type
{
};

template <typename T>
struct IsContiguous<std::vector<T>> : std::true_type
{
};

template <typename T, size_t Size>
struct IsContiguous<std::array<T, Size>> : std::true_type
{
};
} // namespace Internal

/// A dense or sparse tensor of floats or doubles on one device, in column-major order. Copying is explicit, with
/// DeepClone or CopyFrom. Writing to a read-only view throws std::invalid_argument.
class CNTK_API NDArrayView final : public std::enable_shared_from_this<NDArrayView>
{
public:
    /// Refers to the caller's buffer as a dense tensor, without copying it. The buffer must be on `device` and outlive
    /// the view, and a const buffer gives a read-only view. Throws std::invalid_argument if the buffer is too small.
    NDArrayView(DataType dataType, const NDShape& viewShape, void* dataBuffer, size_t bufferSizeInBytes,
                const DeviceDescriptor& device, bool readOnly = false);
    NDArrayView(DataType dataType, const NDShape& viewShape, const void* dataBuffer, size_t bufferSizeInBytes,
                const DeviceDescriptor& device)
        : NDArrayView(dataType, viewShape, const_cast<void*>(dataBuffer), bufferSizeInBytes, device, true)
    {
    }

    /// These overloads work like those above, with the buffer's size in elements instead of bytes.
    template <typename ElementType>
    NDArrayView(const NDShape& viewShape, ElementType* dataBuffer, size_t numBufferElements,
                const DeviceDescriptor& device, bool readOnly = false)
        : NDArrayView(AsDataType<ElementType>(), viewShape, dataBuffer, numBufferElements * sizeof(ElementType), device,
                      readOnly)
    {
    }

    template <typename ElementType>
    NDArrayView(const NDShape& viewShape, const ElementType* dataBuffer, size_t numBufferElements,
                const DeviceDescriptor& device)
        : NDArrayView(AsDataType<ElementType>(), viewShape, dataBuffer, numBufferElements * sizeof(ElementType), device)
    {
    }

    /// Refers to the elements of a std::vector or std::array, which must outlive the view and must not be resized. A
    /// const container gives a read-only view, and must have exactly as many elements as the shape.
    template <typename Container, std::enable_if_t<Internal::IsContiguous<Container>::value, int> = 0>
    NDArrayView(const NDShape& viewShape, Container& sourceContainer, bool readOnly = false)
        : NDArrayView(viewShape, sourceContainer.data(), sourceContainer.size(), DeviceDescriptor::CPUDevice(),
                      readOnly)
    {
    }

    template <typename Container, std::enable_if_t<Internal::IsContiguous<Container>::value, int> = 0>
    NDArrayView(const NDShape& viewShape, const Container& sourceContainer)
        : NDArrayView(viewShape, sourceContainer.data(), sourceContainer.size(), DeviceDescriptor::CPUDevice())
    {
        if (sourceContainer.size() != viewShape.TotalSize())
            InvalidArgument("NDArrayView: the container has %zu elements, but the shape %S has %zu.",
                            sourceContainer.size(), viewShape.AsString().c_str(), viewShape.TotalSize());
    }

    /// Copies compressed sparse columns (CSC) from host memory to `device`. The first axis is the rows, and all other
    /// axes together are the columns. `colStarts` has each column's offset into `rowIndices` and `nonZeroValues`,
    /// followed by `numNonZeroValues`. Throws std::invalid_argument if the indices do not fit the shape.
    NDArrayView(DataType dataType, const NDShape& viewShape, const SparseIndexType* colStarts,
                const SparseIndexType* rowIndices, const void* nonZeroValues, size_t numNonZeroValues,
                const DeviceDescriptor& device, bool readOnly = false);

    template <typename ElementType>
    NDArrayView(const NDShape& viewShape, const SparseIndexType* colStarts, const SparseIndexType* rowIndices,
                const ElementType* nonZeroValues, size_t numNonZeroValues, const DeviceDescriptor& device,
                bool readOnly = false)
        : NDArrayView(AsDataType<ElementType>(), viewShape, colStarts, rowIndices, nonZeroValues, numNonZeroValues,
                      device, readOnly)
    {
    }

    /// Allocates a tensor of zeros, which is dense unless `storageType` is SparseCSC.
    NDArrayView(DataType dataType, StorageFormat storageType, const NDShape& viewShape, const DeviceDescriptor& device);
    NDArrayView(DataType dataType, const NDShape& viewShape, const DeviceDescriptor& device)
        : NDArrayView(dataType, StorageFormat::Dense, viewShape, device)
    {
    }

    /// Allocates a dense tensor filled with `value`. The template takes the element type from `value`.
    explicit NDArrayView(double value, DataType dataType = DataType::Float, const NDShape& viewShape = {1},
                         const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), bool readOnly = false);

    template <typename ElementType>
    explicit NDArrayView(const ElementType& value, const NDShape& viewShape = {1},
                         const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice(), bool readOnly = false)
        : NDArrayView(static_cast<double>(value), AsDataType<ElementType>(), viewShape, device, readOnly)
    {
    }

    NDArrayView(const NDArrayView&) = delete;
    NDArrayView& operator=(const NDArrayView&) = delete;
    ~NDArrayView();

    /// Returns a new tensor drawn from a normal distribution. `stdDev` must be positive.
    template <typename ElementType>
    static NDArrayViewPtr RandomNormal(const NDShape& shape, double mean, double stdDev,
                                       unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                       const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

    /// Returns a new tensor drawn uniformly between `rangeStart` and `rangeEnd`, which must be the greater.
    template <typename ElementType>
    static NDArrayViewPtr RandomUniform(const NDShape& shape, double rangeStart, double rangeEnd,
                                        unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                        const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

    /// Returns the device that holds the elements.
    DeviceDescriptor Device() const { return m_device; }

    /// Returns Float or Double.
    DataType GetDataType() const { return m_dataType; }

    /// Returns Dense or SparseCSC.
    StorageFormat GetStorageFormat() const { return m_columnStarts ? StorageFormat::SparseCSC : StorageFormat::Dense; }

    /// Returns the dimensions of the tensor.
    const NDShape& Shape() const { return m_shape; }

    /// Returns whether the tensor is stored in compressed sparse columns.
    bool IsSparse() const { return GetStorageFormat() != StorageFormat::Dense; }

    /// Returns whether writing through this view is refused. Another view of the same storage may still be writable.
    bool IsReadOnly() const { return m_readOnly; }

    /// Returns a pointer to the elements, in the memory of Device(). Throws std::invalid_argument if the view is sparse
    /// or its elements are not of `ElementType`.
    template <typename ElementType>
    const ElementType* DataBuffer() const
    {
        return static_cast<const ElementType*>(DenseElements(AsDataType<ElementType>(), false));
    }

    /// Works like DataBuffer, and also throws if the view is read-only.
    template <typename ElementType>
    ElementType* WritableDataBuffer()
    {
        CountWrite();
        return static_cast<ElementType*>(DenseElements(AsDataType<ElementType>(), true));
    }

    /// Returns a counter that grows whenever WritableDataBuffer, SetValue or CopyFrom is called on a dense view of this
    /// storage.
    size_t WriteCount() const;

    /// Returns the non-zero values, the column starts, the row indices and the number of values. The pointers are into
    /// the memory of Device(). Throws std::invalid_argument unless the view is sparse and its elements are of
    /// `ElementType`.
    template <typename ElementType>
    std::tuple<const ElementType*, const SparseIndexType*, const SparseIndexType*, size_t> SparseCSCDataBuffers() const;

    /// Returns the only element, converted to `ElementType`. Throws std::logic_error unless there is exactly one.
    template <typename ElementType>
    ElementType AsScalar() const
    {
        return static_cast<ElementType>(OnlyElement());
    }

    /// Sets every element of a dense view to `value`.
    void SetValue(float value) { SetValue(static_cast<double>(value)); }
    void SetValue(double value);

    /// Overwrites the elements with those of `source`, which may be dense or sparse and on any device. Throws
    /// std::invalid_argument unless the element types match, and the shapes match apart from trailing axes of size 1.
    /// Copying into a sparse view gives it new storage, which its earlier aliases do not share.
    void CopyFrom(const NDArrayView& source);

    /// Moves this view to a copy of its elements on `device`, unless it is there already. Aliases keep the old storage.
    void ChangeDevice(const DeviceDescriptor& device);

    /// Returns an independent copy, by default on the same device. Without arguments, the copy is read-only if this
    /// view is.
    NDArrayViewPtr DeepClone(const DeviceDescriptor& device, bool readOnly = false) const;
    NDArrayViewPtr DeepClone(bool readOnly) const { return DeepClone(Device(), readOnly); }
    NDArrayViewPtr DeepClone() const { return DeepClone(IsReadOnly()); }

    /// Returns another view of the same storage, which is read-only if this view is or `readOnly` is set.
    NDArrayViewPtr Alias(bool readOnly = false) const;

    /// Returns a view of the same storage with another shape. Throws std::invalid_argument if the number of elements
    /// differs or, for a sparse view, the number of columns.
    NDArrayViewPtr AsShape(const NDShape& newShape) const;

    /// Returns a view of a part of a dense view's storage. `startOffset` has an entry for every axis. In `extent`,
    /// InferredDimension reaches to the end of an axis, and axes that are left out are dropped. The part must be
    /// contiguous: after the first axis that is cut, every extent must be 1.
    NDArrayViewPtr SliceView(const std::vector<size_t>& startOffset, const std::vector<size_t>& extent,
                             bool readOnly = false) const;

    /// Returns whether this view covers only a part of its storage.
    bool IsSliceView() const;

    /// Describes the shape, element type and device, for messages.
    std::wstring AsString() const;

private:
    friend struct lockstep::Access;

    NDArrayView(DataType dataType, NDShape shape, std::shared_ptr<lockstep::Storage> storage, size_t byteOffset);

    void* DenseElements(DataType expected, bool forWriting) const;
    void CountWrite();
    double OnlyElement() const;
    void TakeStorageOf(const NDArrayView& other);

    DataType m_dataType;
    NDShape m_shape;
    DeviceDescriptor m_device;
    bool m_readOnly = false;
    std::shared_ptr<lockstep::Storage> m_elements;
    size_t m_byteOffset = 0;
    std::shared_ptr<lockstep::Storage> m_columnStarts; // Sparse views only.
    std::shared_ptr<lockstep::Storage> m_rowIndices;
};

namespace Internal
{
/// Returns whether the shapes and element types are equal, and each pair of elements is within either tolerance. The
/// relative tolerance is a fraction of the larger magnitude.
CNTK_API bool AreEqual(const NDArrayView& view1, const NDArrayView& view2, double relativeTolerance = 0.0,
                       double absoluteTolerance = 0.0);
} // namespace Internal
} // namespace CNTK
