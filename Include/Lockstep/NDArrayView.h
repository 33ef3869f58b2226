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

class CNTK_API NDArrayView final : public std::enable_shared_from_this<NDArrayView>
{
public:
    /// A dense view of the caller's buffer, which must outlive it.
    NDArrayView(DataType dataType, const NDShape& viewShape, void* dataBuffer, size_t bufferSizeInBytes,
                const DeviceDescriptor& device, bool readOnly = false);
    NDArrayView(DataType dataType, const NDShape& viewShape, const void* dataBuffer, size_t bufferSizeInBytes,
                const DeviceDescriptor& device)
        : NDArrayView(dataType, viewShape, const_cast<void*>(dataBuffer), bufferSizeInBytes, device, true)
    {
    }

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

    /// A dense view of a std::vector or std::array, which must outlive it.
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

    /// A sparse copy of compressed columns. The first axis is the rows, and all others together are the columns.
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

    /// New storage, filled with zeros.
    NDArrayView(DataType dataType, StorageFormat storageType, const NDShape& viewShape, const DeviceDescriptor& device);
    NDArrayView(DataType dataType, const NDShape& viewShape, const DeviceDescriptor& device)
        : NDArrayView(dataType, StorageFormat::Dense, viewShape, device)
    {
    }

    /// New storage, filled with `value`.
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

    template <typename ElementType>
    static NDArrayViewPtr RandomNormal(const NDShape& shape, double mean, double stdDev,
                                       unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                       const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

    template <typename ElementType>
    static NDArrayViewPtr RandomUniform(const NDShape& shape, double rangeStart, double rangeEnd,
                                        unsigned long seed = SentinelValueForAutoSelectRandomSeed,
                                        const DeviceDescriptor& device = DeviceDescriptor::UseDefaultDevice());

    DeviceDescriptor Device() const { return m_device; }
    DataType GetDataType() const { return m_dataType; }
    StorageFormat GetStorageFormat() const { return m_columnStarts ? StorageFormat::SparseCSC : StorageFormat::Dense; }
    const NDShape& Shape() const { return m_shape; }
    bool IsSparse() const { return GetStorageFormat() != StorageFormat::Dense; }
    bool IsReadOnly() const { return m_readOnly; }

    /// The elements of a dense view. These throw if `ElementType` is not the view's.
    template <typename ElementType>
    const ElementType* DataBuffer() const
    {
        return static_cast<const ElementType*>(DenseElements(AsDataType<ElementType>(), false));
    }

    template <typename ElementType>
    ElementType* WritableDataBuffer()
    {
        return static_cast<ElementType*>(DenseElements(AsDataType<ElementType>(), true));
    }

    /// The values, column starts, row indices and number of values of a sparse view.
    template <typename ElementType>
    std::tuple<const ElementType*, const SparseIndexType*, const SparseIndexType*, size_t> SparseCSCDataBuffers() const;

    /// The only element, converted if need be.
    template <typename ElementType>
    ElementType AsScalar() const
    {
        return static_cast<ElementType>(OnlyElement());
    }

    void SetValue(float value) { SetValue(static_cast<double>(value)); }
    void SetValue(double value);

    /// Overwrites this view with a dense or sparse one of the same shape and element type. A sparse view gets new
    /// storage, which its earlier aliases do not share.
    void CopyFrom(const NDArrayView& source);

    /// Moves this view, but not its aliases, to a copy on `device`.
    void ChangeDevice(const DeviceDescriptor& device);

    NDArrayViewPtr DeepClone(const DeviceDescriptor& device, bool readOnly = false) const;
    NDArrayViewPtr DeepClone(bool readOnly) const { return DeepClone(Device(), readOnly); }
    NDArrayViewPtr DeepClone() const { return DeepClone(IsReadOnly()); }

    /// Other views of the same storage.
    NDArrayViewPtr Alias(bool readOnly = false) const;
    NDArrayViewPtr AsShape(const NDShape& newShape) const;

    /// A contiguous part of a dense view. An InferredDimension reaches to the end of its axis, and the axes that
    /// `extent` leaves out are dropped.
    NDArrayViewPtr SliceView(const std::vector<size_t>& startOffset, const std::vector<size_t>& extent,
                             bool readOnly = false) const;
    bool IsSliceView() const;

    std::wstring AsString() const;

private:
    friend struct lockstep::Access;

    NDArrayView(DataType dataType, NDShape shape, std::shared_ptr<lockstep::Storage> storage, size_t byteOffset);

    void* DenseElements(DataType expected, bool forWriting) const;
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
/// Whether the shapes and types are the same, and each pair of elements is within one of the tolerances.
CNTK_API bool AreEqual(const NDArrayView& view1, const NDArrayView& view2, double relativeTolerance = 0.0,
                       double absoluteTolerance = 0.0);
} // namespace Internal
} // namespace CNTK
