// The flat memory of one learner's gradients.
#pragma once

#include "Backends/Backend.h"
#include "Compiler/Buckets.h"
#include "Gradients/RowGradient.h"
#include "Lockstep/Variable.h"

namespace lockstep
{
using CNTK::Parameter;
using GradientMap = std::unordered_map<Parameter, NDArrayViewPtr>;

class GradientBuckets
{
public:
    /// Gradient i of the buckets belongs to parameter i.
    GradientBuckets(std::vector<Parameter> parameters, std::vector<compiler::Bucket> buckets);

    const std::vector<Parameter>& Parameters() const { return m_parameters; }
    const std::vector<compiler::Bucket>& Buckets() const { return m_buckets; }
    std::byte* BucketMemory(size_t bucket) const { return m_memory->Data() + m_offsets[bucket]; }
    std::byte* GradientMemory(size_t parameter) const { return WritableBytesOf(*m_views[parameter]); }

    /// Of all the buckets, which follow each other in one block.
    size_t Bytes() const { return m_offsets.back(); }

    /// From now on uses that many bytes of zeros in `memory`. The gradients so far are lost.
    void MoveTo(std::shared_ptr<Storage> memory);

    const DeviceDescriptor& Device() const { return Criteria().Device(); }

    /// Two doubles that travel with the gradients, so that nobody has to wait for a GPU to learn them.
    const Storage& Criteria() const { return *m_criteria; }
    const NDArrayViewPtr& Loss() const { return m_loss; }
    const NDArrayViewPtr& Metric() const { return m_metric; }

    /// Copies in scalars that are not already these. Null stands for 0.
    void SetCriteria(const NDArrayViewPtr& loss, const NDArrayViewPtr& metric);

    bool IsTable(size_t parameter) const { return m_rows[parameter] != nullptr; }

    /// Null while the gradient is in its bucket. Otherwise what is there is stale, and nothing touches it.
    RowGradient* RowsOf(size_t parameter) const { return m_isRows[parameter] ? m_rows[parameter].get() : nullptr; }

    /// Before a table's gradient is written, in one form or the other.
    RowGradient& ExpectRows(size_t parameter, size_t width);
    void ExpectDense() { m_isRows.assign(m_isRows.size(), false); }

    /// Moves a gradient that is a list of rows into its bucket.
    void MakeDense(size_t parameter);
    void MakeAllDense();

    /// In the form that learners take, which is dense. It undoes any changes that a learner made to the map.
    GradientMap& AsMap();

    /// The same, but the views of gradients that are rows stay stale.
    GradientMap& Views();

    /// Copies in the gradients that are not already these.
    void CopyFrom(const GradientMap& gradients);

    void Clear();
    void ScaleGradients(double factor);
    void Add(GradientBuckets& other);

private:
    void ZeroGaps() const;

    std::vector<Parameter> m_parameters;
    std::vector<compiler::Bucket> m_buckets;
    std::vector<size_t> m_offsets; // Of each bucket, and then of the end.
    std::shared_ptr<Storage> m_memory;
    std::shared_ptr<Storage> m_criteria;
    std::vector<NDArrayViewPtr> m_views;
    std::vector<std::unique_ptr<RowGradient>> m_rows; // For each parameter that is a table.
    std::vector<bool> m_isRows;
    NDArrayViewPtr m_loss;
    NDArrayViewPtr m_metric;
    GradientMap m_map;
};

/// Throws unless all are on the same one.
DeviceDescriptor DeviceOf(const std::vector<Parameter>& parameters);

/// A copy in which the sparse gradients are dense, or nothing if none is sparse.
std::optional<GradientMap> Densified(const GradientMap& gradients);

/// Throws unless the map has a gradient of the parameter's size, element type and device.
const NDArrayView& GradientOf(const GradientMap& gradients, const Parameter& parameter);
} // namespace lockstep
