// The flat memory of one learner's gradients.
#pragma once

#include "Backends/Backend.h"
#include "Compiler/Buckets.h"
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
    std::byte* BucketMemory(size_t bucket) const { return m_memory[bucket]->Data(); }
    std::byte* GradientMemory(size_t parameter) const { return WritableBytesOf(*m_views[parameter]); }

    const DeviceDescriptor& Device() const { return Criteria().Device(); }

    /// Two doubles that travel with the gradients, so that nobody has to wait for a GPU to learn them.
    const Storage& Criteria() const { return *m_memory.back(); }
    const NDArrayViewPtr& Loss() const { return m_loss; }
    const NDArrayViewPtr& Metric() const { return m_metric; }

    /// Copies in scalars that are not already these. Null stands for 0.
    void SetCriteria(const NDArrayViewPtr& loss, const NDArrayViewPtr& metric);

    /// In the form that learners take. It undoes any changes that a learner made to the map.
    GradientMap& AsMap();

    /// Copies in the gradients that are not already these.
    void CopyFrom(const GradientMap& gradients);

    void Clear();
    void ScaleGradients(double factor);
    void Add(const GradientBuckets& other);

private:
    std::vector<Parameter> m_parameters;
    std::vector<compiler::Bucket> m_buckets;
    std::vector<std::shared_ptr<Storage>> m_memory; // Each bucket, and then the criteria.
    std::vector<NDArrayViewPtr> m_views;
    NDArrayViewPtr m_loss;
    NDArrayViewPtr m_metric;
    GradientMap m_map;
};

/// Throws unless all are on the same one.
DeviceDescriptor DeviceOf(const std::vector<Parameter>& parameters);

/// Throws unless the map has a gradient of the parameter's size, element type and device.
const NDArrayView& GradientOf(const GradientMap& gradients, const Parameter& parameter);
} // namespace lockstep
