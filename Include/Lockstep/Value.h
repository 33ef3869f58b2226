// A minibatch for one variable: a tensor of sample x steps x sequences, and a mask if the lengths differ.
#pragma once

#include "Lockstep/NDMask.h"
#include "Lockstep/Variable.h"

namespace CNTK
{
class CNTK_API Value : public std::enable_shared_from_this<Value>
{
public:
    /// In place of a one-hot index: a sample of all zeros.
    static const size_t OneHotSkip = 0xffffffff;

    /// Shares `data` and `mask`.
    explicit Value(const NDArrayViewPtr& data) : Value(data, nullptr) {}
    Value(const NDArrayViewPtr& data, const NDMaskPtr& mask);
    Value(const Value&) = delete;
    Value& operator=(const Value&) = delete;
    virtual ~Value();

    /// A copy of samples that lie one after another.
    template <typename ElementType>
    static ValuePtr CreateBatch(const NDShape& sampleShape, const std::vector<ElementType>& batchData,
                                const DeviceDescriptor& device, bool readOnly = false);

    /// Sparse one-hot samples from their indices.
    template <typename ElementType>
    static ValuePtr CreateBatch(size_t dimension, const std::vector<size_t>& batchData, const DeviceDescriptor& device,
                                bool readOnly = false);

    // A copy of sequences, which may differ in length. A false start flag says that a sequence goes on from an earlier
    // minibatch, and no flags that all begin here.

    /// From dense or sparse views of sample x steps.
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false, bool createNewCopy = false);

    template <typename ElementType>
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<std::vector<ElementType>>& sequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false)
    {
        std::vector<NDArrayViewPtr> views;
        views.reserve(sequences.size());
        for (const std::vector<ElementType>& sequence : sequences)
            views.push_back(std::make_shared<NDArrayView>(NDShape(1, sequence.size()), sequence));
        return Join(sampleShape, views, sequenceStartFlags, device, readOnly);
    }

    /// Sparse one-hot sequences, with an index for each column of a sample. Deducing `Index` keeps a braced list of
    /// numbers from being taken for indices.
    template <typename ElementType, typename Index, std::enable_if_t<std::is_same<Index, size_t>::value, int> = 0>
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<std::vector<Index>>& oneHotSequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false)
    {
        return OneHot(AsDataType<ElementType>(), sampleShape, oneHotSequences, sequenceStartFlags, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr Create(size_t dimension, const std::vector<std::vector<size_t>>& oneHotSequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false)
    {
        return Create<ElementType>(NDShape{dimension}, oneHotSequences, sequenceStartFlags, device, readOnly);
    }

    /// One sparse sequence, from compressed columns.
    template <typename ElementType>
    static ValuePtr CreateSequence(const NDShape& sampleShape, size_t sequenceLength, const SparseIndexType* colStarts,
                                   const SparseIndexType* rowIndices, const ElementType* nonZeroValues,
                                   size_t numNonZeroValues, bool sequenceStartFlag, const DeviceDescriptor& device,
                                   bool readOnly = false)
    {
        const auto view =
            std::make_shared<NDArrayView>(sampleShape.AppendShape({sequenceLength}), colStarts, rowIndices,
                                          nonZeroValues, numNonZeroValues, DeviceDescriptor::CPUDevice());
        return Join(sampleShape, {view}, {sequenceStartFlag}, device, readOnly);
    }

    // CNTK's other spellings of the above.

    static ValuePtr Create(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create(sampleShape, sequences, std::vector<bool>(), device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<std::vector<ElementType>>& sequences,
                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create(sampleShape, sequences, std::vector<bool>(), device, readOnly);
    }

    template <typename ElementType, typename Index, std::enable_if_t<std::is_same<Index, size_t>::value, int> = 0>
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<std::vector<Index>>& sequences,
                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create<ElementType>(sampleShape, sequences, std::vector<bool>(), device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr Create(size_t dimension, const std::vector<std::vector<size_t>>& sequences,
                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create<ElementType>(dimension, sequences, std::vector<bool>(), device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateBatchOfSequences(const NDShape& sampleShape,
                                           const std::vector<std::vector<ElementType>>& sequences,
                                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                                           bool readOnly = false)
    {
        return Create(sampleShape, sequences, sequenceStartFlags, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateBatchOfSequences(const NDShape& sampleShape,
                                           const std::vector<std::vector<ElementType>>& sequences,
                                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create(sampleShape, sequences, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateBatchOfSequences(size_t dimension, const std::vector<std::vector<size_t>>& sequences,
                                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                                           bool readOnly = false)
    {
        return Create<ElementType>(dimension, sequences, sequenceStartFlags, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateBatchOfSequences(size_t dimension, const std::vector<std::vector<size_t>>& sequences,
                                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create<ElementType>(dimension, sequences, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(const NDShape& sampleShape, const std::vector<ElementType>& sequenceData,
                                   bool sequenceStartFlag, const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create(sampleShape, std::vector<std::vector<ElementType>>{sequenceData}, {sequenceStartFlag}, device,
                      readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(const NDShape& sampleShape, const std::vector<ElementType>& sequenceData,
                                   const DeviceDescriptor& device, bool readOnly = false)
    {
        return CreateSequence(sampleShape, sequenceData, true, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(size_t dimension, const std::vector<size_t>& sequenceData, bool sequenceStartFlag,
                                   const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create<ElementType>(dimension, std::vector<std::vector<size_t>>{sequenceData}, {sequenceStartFlag},
                                   device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(size_t dimension, const std::vector<size_t>& sequenceData,
                                   const DeviceDescriptor& device, bool readOnly = false)
    {
        return CreateSequence<ElementType>(dimension, sequenceData, true, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(const NDShape& sampleShape, size_t sequenceLength, const SparseIndexType* colStarts,
                                   const SparseIndexType* rowIndices, const ElementType* nonZeroValues,
                                   size_t numNonZeroValues, const DeviceDescriptor& device, bool readOnly = false)
    {
        return CreateSequence(sampleShape, sequenceLength, colStarts, rowIndices, nonZeroValues, numNonZeroValues, true,
                              device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(size_t dimension, size_t sequenceLength, const SparseIndexType* colStarts,
                                   const SparseIndexType* rowIndices, const ElementType* nonZeroValues,
                                   size_t numNonZeroValues, bool sequenceStartFlag, const DeviceDescriptor& device,
                                   bool readOnly = false)
    {
        return CreateSequence(NDShape{dimension}, sequenceLength, colStarts, rowIndices, nonZeroValues,
                              numNonZeroValues, sequenceStartFlag, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateSequence(size_t dimension, size_t sequenceLength, const SparseIndexType* colStarts,
                                   const SparseIndexType* rowIndices, const ElementType* nonZeroValues,
                                   size_t numNonZeroValues, const DeviceDescriptor& device, bool readOnly = false)
    {
        return CreateSequence(NDShape{dimension}, sequenceLength, colStarts, rowIndices, nonZeroValues,
                              numNonZeroValues, true, device, readOnly);
    }

    virtual NDArrayViewPtr Data() const;
    virtual NDMaskPtr Mask() const { return m_mask; }
    virtual DeviceDescriptor Device() const { return Data()->Device(); }
    virtual DataType GetDataType() const { return Data()->GetDataType(); }
    virtual StorageFormat GetStorageFormat() const { return Data()->GetStorageFormat(); }
    virtual const NDShape& Shape() const { return Data()->Shape(); }
    virtual bool IsReadOnly() const { return Data()->IsReadOnly(); }
    virtual size_t MaskedCount() const { return m_mask ? m_mask->MaskedCount() : 0; }
    bool IsSparse() const { return GetStorageFormat() != StorageFormat::Dense; }

    virtual ValuePtr DeepClone(bool readOnly) const;
    ValuePtr DeepClone() const { return DeepClone(IsReadOnly()); }
    virtual ValuePtr Alias(bool readOnly = false) const;
    virtual void CopyFrom(const Value& source);

    /// Lets go of the data, after which the Value must not be used.
    virtual void Erase();
    virtual bool IsValid() const { return m_data != nullptr; }

    /// Fills `sequences` with one vector per sequence, without padding.
    template <typename ElementType>
    void CopyVariableValueTo(const Variable& outputVariable, std::vector<std::vector<ElementType>>& sequences);

    /// The same for one-hot samples, as indices.
    void CopyVariableValueTo(const Variable& outputVariable, std::vector<std::vector<size_t>>& sequences);

    /// The compressed columns of a sparse value with one sequence.
    template <typename ElementType>
    void CopyVariableValueTo(const Variable& outputVariable, size_t& sequenceLength,
                             std::vector<SparseIndexType>& colStarts, std::vector<SparseIndexType>& rowIndices,
                             std::vector<ElementType>& nonZeroValues, size_t& numNonZeroValues);

    /// A dense copy of each sequence, without padding, and its start flag.
    std::pair<std::vector<NDArrayViewPtr>, std::vector<bool>> UnpackVariableValue(const Variable& variable,
                                                                                  bool sequenceSegmentsAllowed,
                                                                                  const DeviceDescriptor& device);
    std::vector<NDArrayViewPtr> UnpackVariableValue(const Variable& variable, const DeviceDescriptor& device)
    {
        return UnpackVariableValue(variable, false, device).first;
    }

    template <typename ElementType>
    ElementType AsScalar() const
    {
        return Data()->AsScalar<ElementType>();
    }

    std::wstring AsString() const;

protected:
    mutable NDArrayViewPtr m_data;
    mutable NDMaskPtr m_mask;

private:
    friend struct lockstep::Access;

    /// Each view holds whole samples, in any shape.
    static ValuePtr Join(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                         const std::vector<bool>& startFlags, const DeviceDescriptor& device, bool readOnly);
    static ValuePtr OneHot(DataType dataType, const NDShape& sampleShape,
                           const std::vector<std::vector<size_t>>& sequences, const std::vector<bool>& startFlags,
                           const DeviceDescriptor& device, bool readOnly);

    std::shared_ptr<const lockstep::SampleOrigin> m_origin; // Set by a reader.
};

namespace Internal
{
CNTK_API bool AreEqual(const Value& value1, const Value& value2, double relativeTolerance = 0.0,
                       double absoluteTolerance = 0.0);
} // namespace Internal
} // namespace CNTK
