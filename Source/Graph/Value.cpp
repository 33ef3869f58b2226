#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/ValueLayout.h"

#include <algorithm>
#include <span>

using namespace lockstep;

namespace CNTK
{
namespace
{
template <typename Sequences>
SequenceLayout LayoutOf(const Sequences& sequences, size_t sampleSize)
{
    if (sequences.empty())
        ThrowInvalidArgument("Value::Create: there must be at least one sequence");
    size_t steps = 0;
    for (size_t i = 0; i < sequences.size(); ++i)
    {
        if (sampleSize == 0 || sequences[i].empty() || sequences[i].size() % sampleSize != 0)
            ThrowInvalidArgument("Value::Create: sequence {} has {} elements, which is not one or more samples of {}",
                                 i, sequences[i].size(), sampleSize);
        steps = std::max(steps, sequences[i].size() / sampleSize);
    }
    NDMask mask({steps, sequences.size()});
    for (size_t i = 0; i < sequences.size(); ++i)
        mask.InvalidateSection({sequences[i].size() / sampleSize, i}, {NDShape::InferredDimension, 1});
    SequenceLayout layout;
    layout.Assign(steps, sequences.size(), &mask);
    return layout;
}

// `shape` is dimension x steps x sequences.
template <typename ElementType>
NDArrayViewPtr OneHot(const NDShape& shape, std::span<const size_t> indices, const DeviceDescriptor& device,
                      bool readOnly)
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
    const std::vector<ElementType> ones(rows.size(), 1);
    return std::make_shared<NDArrayView>(AsDataType<ElementType>(), shape, starts.data(), rows.data(), ones.data(),
                                         ones.size(), device, readOnly);
}
} // namespace

const size_t Value::OneHotSkip;

Value::Value(const NDArrayViewPtr& data, const NDMaskPtr& mask) : m_data(data), m_mask(mask)
{
    if (!data)
        ThrowInvalidArgument("Value: the data is null");
    const NDShape& shape = data->Shape();
    if (mask &&
        (mask->Shape().Rank() > shape.Rank() || shape.SubShape(shape.Rank() - mask->Shape().Rank()) != mask->Shape()))
        ThrowInvalidArgument("Value: the data's shape {} does not end in the mask's, {}", Describe(shape),
                             Describe(mask->Shape()));
}

Value::~Value() = default;

NDArrayViewPtr Value::Data() const
{
    if (!m_data)
        ThrowRuntimeError("a Value was used after Erase");
    return m_data;
}

void Value::Erase()
{
    m_data = nullptr;
    m_mask = nullptr;
}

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
    return std::make_shared<Value>(OneHot<ElementType>({dimension, 1, batchData.size()}, batchData, device, readOnly));
}

template <typename ElementType>
ValuePtr Value::Create(const NDShape& sampleShape, const std::vector<std::vector<ElementType>>& sequences,
                       const DeviceDescriptor& device, bool readOnly)
{
    const size_t sampleSize = sampleShape.TotalSize();
    const SequenceLayout layout = LayoutOf(sequences, sampleSize);
    const auto padded = std::make_shared<NDArrayView>(AsDataType<ElementType>(),
                                                      sampleShape.AppendShape({layout.Steps(), sequences.size()}),
                                                      DeviceDescriptor::CPUDevice());
    for (size_t i = 0; i < sequences.size(); ++i)
        std::ranges::copy(sequences[i],
                          padded->template WritableDataBuffer<ElementType>() + i * layout.Steps() * sampleSize);
    return std::make_shared<Value>(OnDevice(padded, device)->Alias(readOnly), layout.Mask());
}

template <typename ElementType>
ValuePtr Value::Create(size_t dimension, const std::vector<std::vector<size_t>>& oneHotSequences,
                       const DeviceDescriptor& device, bool readOnly)
{
    const SequenceLayout layout = LayoutOf(oneHotSequences, 1);
    std::vector<size_t> padded(layout.Steps() * layout.Sequences(), OneHotSkip);
    for (size_t i = 0; i < oneHotSequences.size(); ++i)
        std::ranges::copy(oneHotSequences[i], padded.data() + i * layout.Steps());
    return std::make_shared<Value>(
        OneHot<ElementType>({dimension, layout.Steps(), layout.Sequences()}, padded, device, readOnly), layout.Mask());
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define LOCKSTEP_INSTANTIATE(T)                                                                                        \
    template ValuePtr Value::CreateBatch(const NDShape&, const std::vector<T>&, const DeviceDescriptor&, bool);        \
    template ValuePtr Value::CreateBatch<T>(size_t, const std::vector<size_t>&, const DeviceDescriptor&, bool);        \
    template ValuePtr Value::Create(const NDShape&, const std::vector<std::vector<T>>&, const DeviceDescriptor&,       \
                                    bool);                                                                             \
    template ValuePtr Value::Create<T>(size_t, const std::vector<std::vector<size_t>>&, const DeviceDescriptor&, bool);
// NOLINTEND(bugprone-macro-parentheses)
LOCKSTEP_INSTANTIATE(float)
LOCKSTEP_INSTANTIATE(double)
LOCKSTEP_INSTANTIATE(float16)
#undef LOCKSTEP_INSTANTIATE

ValuePtr Value::DeepClone(bool readOnly) const
{
    auto clone = std::make_shared<Value>(Data()->DeepClone(readOnly), Mask() ? Mask()->DeepClone() : nullptr);
    clone->m_origin = m_origin;
    return clone;
}

ValuePtr Value::Alias(bool readOnly) const
{
    auto alias = std::make_shared<Value>(Data()->Alias(readOnly), Mask() ? Mask()->Alias() : nullptr);
    alias->m_origin = m_origin;
    return alias;
}

void Value::CopyFrom(const Value& source)
{
    Data()->CopyFrom(*source.Data());
    if (m_mask && source.Mask())
        m_mask->CopyFrom(*source.Mask());
    else
        m_mask = source.Mask() ? source.Mask()->DeepClone() : nullptr;
}

std::wstring Value::AsString() const
{
    return ToWide(fmt::format("Value({}, {}, {})", Describe(Shape()), DataTypeName(GetDataType()), Describe(Device())));
}
} // namespace CNTK
