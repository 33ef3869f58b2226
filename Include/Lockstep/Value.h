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

    /// A copy of sequences, which may differ in length.
    template <typename ElementType>
    static ValuePtr Create(const NDShape& sampleShape, const std::vector<std::vector<ElementType>>& sequences,
                           const DeviceDescriptor& device, bool readOnly = false);

    /// Sparse one-hot sequences from their indices.
    template <typename ElementType>
    static ValuePtr Create(size_t dimension, const std::vector<std::vector<size_t>>& oneHotSequences,
                           const DeviceDescriptor& device, bool readOnly = false);

    template <typename ElementType>
    static ValuePtr CreateBatchOfSequences(const NDShape& sampleShape,
                                           const std::vector<std::vector<ElementType>>& batchOfSequences,
                                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create(sampleShape, batchOfSequences, device, readOnly);
    }

    template <typename ElementType>
    static ValuePtr CreateBatchOfSequences(size_t dimension, const std::vector<std::vector<size_t>>& batchOfSequences,
                                           const DeviceDescriptor& device, bool readOnly = false)
    {
        return Create<ElementType>(dimension, batchOfSequences, device, readOnly);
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

    /// One view for each sequence, without padding.
    std::vector<NDArrayViewPtr> UnpackVariableValue(const Variable& variable, const DeviceDescriptor& device);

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

    std::shared_ptr<const lockstep::SampleOrigin> m_origin; // Set by a reader.
};

namespace Internal
{
CNTK_API bool AreEqual(const Value& value1, const Value& value2, double relativeTolerance = 0.0,
                       double absoluteTolerance = 0.0);
} // namespace Internal
} // namespace CNTK
