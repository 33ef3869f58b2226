// Making a Value from a program's data.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Values/ValueLayout.h"

#include <algorithm>
#include <span>

using namespace lockstep;

namespace CNTK
{
namespace
{
// Returns null if no mask is needed, because all sequences have the same length and begin here.
NDMaskPtr MaskOf(const std::vector<size_t>& lengths, const std::vector<bool>& startFlags)
{
    if (!startFlags.empty() && startFlags.size() != lengths.size())
        ThrowInvalidArgument("Value::Create: {} sequences have {} start flags", lengths.size(), startFlags.size());
    const auto [shortest, longest] = std::ranges::minmax(lengths);
    if (shortest == longest && std::count(startFlags.begin(), startFlags.end(), false) == 0)
        return nullptr;
    auto mask = std::make_shared<NDMask>(NDShape{longest, lengths.size()});
    for (size_t i = 0; i < lengths.size(); ++i)
    {
        if (startFlags.empty() || startFlags[i])
            mask->MarkSequenceBegin({0, i});
        mask->InvalidateSection({lengths[i], i}, {NDShape::InferredDimension, 1});
    }
    return mask;
}

// The views are on the host, and `shape` ends in steps x sequences.
NDArrayViewPtr JoinDense(const NDShape& shape, const std::vector<NDArrayViewPtr>& views)
{
    auto padded = std::make_shared<NDArrayView>(views[0]->GetDataType(), shape, DeviceDescriptor::CPUDevice());
    const size_t bytes = ByteSize(padded->GetDataType(), shape) / views.size();
    for (size_t i = 0; i < views.size(); ++i)
        ReadElements(*views[i], 0, views[i]->Shape().TotalSize(), padded->GetDataType(),
                     WritableBytesOf(*padded) + i * bytes);
    return padded;
}

template <typename T>
NDArrayViewPtr JoinSparse(const NDShape& shape, const std::vector<NDArrayViewPtr>& views)
{
    std::vector<T> values;
    std::vector<SparseIndexType> rows;
    std::vector<SparseIndexType> starts;
    const size_t paddedColumns = shape.SubShape(1).TotalSize() / views.size();
    for (const NDArrayViewPtr& view : views)
    {
        const auto [ownValues, ownStarts, ownRows, count] = view->SparseCSCDataBuffers<T>();
        if (values.size() + count > INT_MAX)
            ThrowInvalidArgument("Value::Create: sparse sequences cannot have more than {} values", INT_MAX);
        const size_t columns = view->Shape().SubShape(1).TotalSize();
        for (size_t column = 0; column < paddedColumns; ++column)
            starts.push_back(static_cast<SparseIndexType>(values.size()) + ownStarts[std::min(column, columns)]);
        values.insert(values.end(), ownValues, ownValues + count);
        rows.insert(rows.end(), ownRows, ownRows + count);
    }
    starts.push_back(static_cast<SparseIndexType>(values.size()));
    return std::make_shared<NDArrayView>(shape, starts.data(), rows.data(), values.data(), values.size(),
                                         DeviceDescriptor::CPUDevice());
}

// `shape` has a column for each index.
NDArrayViewPtr OneHotView(DataType type, const NDShape& shape, std::span<const size_t> indices)
{
    if (std::max(shape[0], indices.size()) > INT_MAX)
        ThrowInvalidArgument("one-hot data of shape {} has more than {} rows or columns", Describe(shape), INT_MAX);
    std::vector<SparseIndexType> starts{0};
    std::vector<SparseIndexType> rows;
    for (const size_t index : indices)
    {
        if (index >= shape[0] && index != Value::OneHotSkip)
            ThrowInvalidArgument("the one-hot index {} of sample {} is not below the dimension, {}", index,
                                 starts.size() - 1, shape[0]);
        if (index != Value::OneHotSkip)
            rows.push_back(static_cast<SparseIndexType>(index));
        starts.push_back(static_cast<SparseIndexType>(rows.size()));
    }
    const NDArrayView ones(1.0, type, NDShape{rows.size()}, DeviceDescriptor::CPUDevice());
    return std::make_shared<NDArrayView>(type, shape, starts.data(), rows.data(), BytesOf(ones), rows.size(),
                                         DeviceDescriptor::CPUDevice());
}
} // namespace

template <typename ElementType>
ValuePtr Value::CreateBatch(const NDShape& sampleShape, const std::vector<ElementType>& batchData,
                            const DeviceDescriptor& device, bool readOnly)
{
    const size_t sampleSize = sampleShape.TotalSize();
    if (sampleSize == 0 || batchData.size() % sampleSize != 0)
        ThrowInvalidArgument("CreateBatch: {} elements are not a whole number of samples of {}", batchData.size(),
                             Describe(sampleShape));
    const NDArrayView samples(sampleShape.AppendShape({1, batchData.size() / sampleSize}), batchData);
    return std::make_shared<Value>(samples.DeepClone(device, readOnly));
}

template <typename ElementType>
ValuePtr Value::CreateBatch(size_t dimension, const std::vector<size_t>& batchData, const DeviceDescriptor& device,
                            bool readOnly)
{
    const NDArrayViewPtr samples = OneHotView(AsDataType<ElementType>(), {dimension, 1, batchData.size()}, batchData);
    return std::make_shared<Value>(samples->DeepClone(device, readOnly));
}

template ValuePtr Value::CreateBatch(const NDShape&, const std::vector<float>&, const DeviceDescriptor&, bool);
template ValuePtr Value::CreateBatch(const NDShape&, const std::vector<double>&, const DeviceDescriptor&, bool);
template ValuePtr Value::CreateBatch(const NDShape&, const std::vector<float16>&, const DeviceDescriptor&, bool);
template ValuePtr Value::CreateBatch<float>(size_t, const std::vector<size_t>&, const DeviceDescriptor&, bool);
template ValuePtr Value::CreateBatch<double>(size_t, const std::vector<size_t>&, const DeviceDescriptor&, bool);
template ValuePtr Value::CreateBatch<float16>(size_t, const std::vector<size_t>&, const DeviceDescriptor&, bool);

ValuePtr Value::Join(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                     const std::vector<bool>& startFlags, const DeviceDescriptor& device, bool readOnly)
{
    if (sequences.empty())
        ThrowInvalidArgument("Value::Create: there must be at least one sequence");
    const NDArrayView& first = *sequences[0];
    const size_t sampleSize = sampleShape.TotalSize();
    std::vector<NDArrayViewPtr> views;
    std::vector<size_t> lengths;
    for (const NDArrayViewPtr& sequence : sequences)
    {
        const size_t size = sequence->Shape().TotalSize();
        if (sampleSize == 0 || size == 0 || size % sampleSize != 0)
            ThrowInvalidArgument("Value::Create: sequence {} has {} elements, which is not one or more samples of {}",
                                 views.size(), size, sampleSize);
        if (sequence->GetDataType() != first.GetDataType() || sequence->IsSparse() != first.IsSparse())
            ThrowInvalidArgument("Value::Create: {} and {} cannot be in one Value", Describe(first),
                                 Describe(*sequence));
        views.push_back(OnDevice(sequence, DeviceDescriptor::CPUDevice()));
        lengths.push_back(size / sampleSize);
    }
    if (first.IsSparse() && sampleShape.Rank() == 0)
        ThrowInvalidArgument("Value::Create: a sparse sample needs at least one axis");

    const NDShape shape = sampleShape.AppendShape({std::ranges::max(lengths), lengths.size()});
    const NDArrayViewPtr padded = WithElementType(first.GetDataType(), [&]<typename T> {
        return first.IsSparse() ? JoinSparse<T>(shape, views) : JoinDense(shape, views);
    });
    return std::make_shared<Value>(OnDevice(padded, device)->Alias(readOnly), MaskOf(lengths, startFlags));
}

ValuePtr Value::Create(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                       const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device, bool readOnly,
                       bool /*createNewCopy*/)
{
    const size_t rank = sampleShape.Rank();
    for (const NDArrayViewPtr& view : sequences)
        if (!view || view->Shape().Rank() < rank || view->Shape().Rank() > rank + 1 ||
            view->Shape().SubShape(0, rank) != sampleShape)
            ThrowInvalidArgument("Value::Create: {} is not a sequence of samples of {}",
                                 view ? Describe(*view) : "null", Describe(sampleShape));
    return Join(sampleShape, sequences, sequenceStartFlags, device, readOnly);
}

ValuePtr Value::OneHot(DataType dataType, const NDShape& sampleShape, const std::vector<std::vector<size_t>>& sequences,
                       const std::vector<bool>& startFlags, const DeviceDescriptor& device, bool readOnly)
{
    if (sampleShape.Rank() == 0)
        ThrowInvalidArgument("Value::Create: a one-hot sample needs at least one axis");
    std::vector<NDArrayViewPtr> views;
    views.reserve(sequences.size());
    for (const std::vector<size_t>& indices : sequences)
        views.push_back(OneHotView(dataType, {sampleShape[0], indices.size()}, indices));
    return Join(sampleShape, views, startFlags, device, readOnly);
}
} // namespace CNTK
