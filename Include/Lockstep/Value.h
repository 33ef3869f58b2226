// A minibatch for one variable: a tensor of sample x steps x sequences, and a mask if the lengths differ.
#pragma once

#include "Lockstep/NDMask.h"
#include "Lockstep/Variable.h"

namespace CNTK
{
/// The data of one variable for a minibatch. Its shape is the sample's shape followed by the steps and the sequences,
/// for those dynamic axes that the variable has. Shorter sequences are padded, and a mask marks the padding.
class CNTK_API Value : public std::enable_shared_from_this<Value>
{
public:
    /// Stands in place of a one-hot index for a sample of all zeros.
    static const size_t OneHotSkip = 0xffffffff;

    /// Shares `data` and `mask` without copying. The mask may be null; otherwise the shape of `data` must end in its
    /// shape.
    explicit Value(const NDArrayViewPtr& data) : Value(data, nullptr) {}
    Value(const NDArrayViewPtr& data, const NDMaskPtr& mask);
    Value(const Value&) = delete;
    Value& operator=(const Value&) = delete;
    virtual ~Value();

    /// Copies dense samples that lie one after another in `batchData`. Each becomes a sequence of one step.
    template <typename ElementType>
    static ValuePtr CreateBatch(const NDShape& sampleShape, const std::vector<ElementType>& batchData,
                                const DeviceDescriptor& device, bool readOnly = false);

    /// Creates a sparse one-hot sample of size `dimension` for each index. Each becomes a sequence of one step.
    template <typename ElementType>
    static ValuePtr CreateBatch(size_t dimension, const std::vector<size_t>& batchData, const DeviceDescriptor& device,
                                bool readOnly = false);

    // The functions below copy sequences, which may differ in length, to `device`. A start flag of false means that the
    // sequence continues one from the previous minibatch. If no flags are given, every sequence starts in this
    // minibatch.

    /// Copies dense or sparse views, each of `sampleShape` followed by its steps. `createNewCopy` is ignored.
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false, bool createNewCopy = false);

    /// Copies dense sequences, each of which holds one or more whole samples, one after another.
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

    /// Creates sparse one-hot sequences, from one index for each column (along the first axis) of each sample. `Index`
    /// is deduced so that a braced list of numbers is not taken for indices.
    template <typename ElementType, typename Index, std::enable_if_t<std::is_same<Index, size_t>::value, int> = 0>
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<std::vector<Index>>& oneHotSequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false)
    {
        return OneHot(AsDataType<ElementType>(), sampleShape, oneHotSequences, sequenceStartFlags, device, readOnly);
    }

    /// Creates sparse one-hot sequences whose samples have size `dimension`, from one index for each step.
    template <typename ElementType>
    static ValuePtr Create(size_t dimension, const std::vector<std::vector<size_t>>& oneHotSequences,
                           const std::vector<bool>& sequenceStartFlags, const DeviceDescriptor& device,
                           bool readOnly = false)
    {
        return Create<ElementType>(NDShape{dimension}, oneHotSequences, sequenceStartFlags, device, readOnly);
    }

    /// Copies one sparse sequence in compressed sparse column (CSC) form. Columns run along the first axis of a sample.
    /// `colStarts` has each column's offset into `rowIndices` and `nonZeroValues`, followed by `numNonZeroValues`.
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

    // The remaining creation functions are shorter forms of those above.

    /// These overloads work like those with start flags, and start every sequence in this minibatch.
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

    /// Copies dense sequences, as Create does.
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

    /// Creates sparse one-hot sequences from indices, as Create does.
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

    /// Copies one dense sequence, whose samples lie one after another.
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

    /// Creates one sparse one-hot sequence, from one index for each step.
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

    /// Copies one sparse sequence in CSC form, as described above. A `dimension` stands for a sample shape with one
    /// axis.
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

    /// Returns the tensor, including any padding, without copying it. Throws std::runtime_error after Erase.
    virtual NDArrayViewPtr Data() const;

    /// Returns the mask. Null means that there is no padding and every sequence starts in this minibatch.
    virtual NDMaskPtr Mask() const { return m_mask; }

    /// Returns the device that holds the data.
    virtual DeviceDescriptor Device() const { return Data()->Device(); }

    /// Returns the element type of the data.
    virtual DataType GetDataType() const { return Data()->GetDataType(); }

    /// Returns the data's dense or sparse format.
    virtual StorageFormat GetStorageFormat() const { return Data()->GetStorageFormat(); }

    /// Returns the shape of the data, including the axes of steps and sequences.
    virtual const NDShape& Shape() const { return Data()->Shape(); }

    /// Returns whether writing to the data is refused.
    virtual bool IsReadOnly() const { return Data()->IsReadOnly(); }

    /// Returns the number of steps that are padding.
    virtual size_t MaskedCount() const { return m_mask ? m_mask->MaskedCount() : 0; }

    /// Returns whether the data is in a sparse format.
    bool IsSparse() const { return GetStorageFormat() != StorageFormat::Dense; }

    /// Copies the data and the mask on the same device. Without `readOnly`, the copy is read-only if this Value is.
    virtual ValuePtr DeepClone(bool readOnly) const;
    ValuePtr DeepClone() const { return DeepClone(IsReadOnly()); }

    /// Returns a new Value that shares this one's data and mask.
    virtual ValuePtr Alias(bool readOnly = false) const;

    /// Overwrites the data and the mask with those of `source`, which must have the same shape and may be on another
    /// device.
    virtual void CopyFrom(const Value& source);

    /// Releases the data and the mask. The Value must not be used afterwards.
    virtual void Erase();

    /// Returns false after Erase.
    virtual bool IsValid() const { return m_data != nullptr; }

    /// Replaces `sequences` with one dense vector for each sequence, without padding. `outputVariable` is the variable
    /// that this Value belongs to, and gives the sample shape and the dynamic axes. `ElementType` must be the Value's
    /// element type.
    template <typename ElementType>
    void CopyVariableValueTo(const Variable& outputVariable, std::vector<std::vector<ElementType>>& sequences);

    /// Works like the overload above, but gives the index of each one-hot sample. Throws std::runtime_error unless
    /// every sample has exactly one non-zero element.
    void CopyVariableValueTo(const Variable& outputVariable, std::vector<std::vector<size_t>>& sequences);

    /// Copies the Value in the CSC form that CreateSequence takes. Throws std::invalid_argument unless the Value holds
    /// one sequence without padding.
    template <typename ElementType>
    void CopyVariableValueTo(const Variable& outputVariable, size_t& sequenceLength,
                             std::vector<SparseIndexType>& colStarts, std::vector<SparseIndexType>& rowIndices,
                             std::vector<ElementType>& nonZeroValues, size_t& numNonZeroValues);

    /// Returns a dense copy of each sequence on `device`, without padding, and each sequence's start flag. `variable`
    /// gives the sample shape and the dynamic axes. A sequence that continues from an earlier minibatch throws
    /// std::runtime_error, unless `sequenceSegmentsAllowed` is set.
    std::pair<std::vector<NDArrayViewPtr>, std::vector<bool>> UnpackVariableValue(const Variable& variable,
                                                                                  bool sequenceSegmentsAllowed,
                                                                                  const DeviceDescriptor& device);

    /// Works like the overload above for sequences that all start in this minibatch, and returns no flags.
    std::vector<NDArrayViewPtr> UnpackVariableValue(const Variable& variable, const DeviceDescriptor& device)
    {
        return UnpackVariableValue(variable, false, device).first;
    }

    /// Returns the only element, converted to `ElementType`. Throws unless there is exactly one.
    template <typename ElementType>
    ElementType AsScalar() const
    {
        return Data()->AsScalar<ElementType>();
    }

    /// Describes the shape, element type and device, for messages.
    std::wstring AsString() const;

protected:
    mutable NDArrayViewPtr m_data;
    mutable NDMaskPtr m_mask;

private:
    friend struct lockstep::Access;

    /// Pads and joins sequences. Each view holds whole samples, and may have any shape.
    static ValuePtr Join(const NDShape& sampleShape, const std::vector<NDArrayViewPtr>& sequences,
                         const std::vector<bool>& startFlags, const DeviceDescriptor& device, bool readOnly);
    static ValuePtr OneHot(DataType dataType, const NDShape& sampleShape,
                           const std::vector<std::vector<size_t>>& sequences, const std::vector<bool>& startFlags,
                           const DeviceDescriptor& device, bool readOnly);

    std::shared_ptr<const lockstep::SampleOrigin> m_origin; // Set by a reader.
};

namespace Internal
{
/// Compares the data as AreEqual compares views, skipping the padding. If there is padding, the masks must be equal
/// too.
CNTK_API bool AreEqual(const Value& value1, const Value& value2, double relativeTolerance = 0.0,
                       double absoluteTolerance = 0.0);
} // namespace Internal
} // namespace CNTK
