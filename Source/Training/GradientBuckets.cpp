#include "Training/GradientBuckets.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Runtime/Execution.h"

namespace lockstep
{
GradientBuckets::GradientBuckets(std::vector<Parameter> parameters, std::vector<compiler::Bucket> buckets)
    : m_parameters(std::move(parameters)), m_buckets(std::move(buckets)), m_views(m_parameters.size())
{
    const DeviceDescriptor device = DeviceOf(m_parameters);
    for (const compiler::Bucket& bucket : m_buckets)
    {
        const size_t elementBytes = DataTypeSize(bucket.element);
        m_memory.push_back(Storage::Zeros(bucket.size * elementBytes, device));
        for (const auto [gradient, offset] : bucket.members)
            m_views[gradient] = Access::Make<NDArrayView>(bucket.element, m_parameters[gradient].Shape(),
                                                          m_memory.back(), offset * elementBytes);
    }
    m_memory.push_back(Storage::Zeros(2 * sizeof(double), device));
    m_loss = Access::Make<NDArrayView>(DataType::Double, NDShape(), m_memory.back(), size_t{0});
    m_metric = Access::Make<NDArrayView>(DataType::Double, NDShape(), m_memory.back(), sizeof(double));
}

GradientMap& GradientBuckets::AsMap()
{
    for (size_t i = 0; i < m_parameters.size(); ++i)
        m_map[m_parameters[i]] = m_views[i];
    return m_map;
}

void GradientBuckets::CopyFrom(const GradientMap& gradients)
{
    for (size_t i = 0; i < m_parameters.size(); ++i)
    {
        const NDArrayView& gradient = GradientOf(gradients, m_parameters[i]);
        CopyBytes({GradientMemory(i), Device()}, {BytesOf(gradient), Device()},
                  ByteSize(gradient.GetDataType(), gradient.Shape()));
    }
}

void GradientBuckets::SetCriteria(const NDArrayViewPtr& loss, const NDArrayViewPtr& metric)
{
    for (const auto& [own, given] : {std::pair(m_loss, loss), std::pair(m_metric, metric)})
        if (given != own)
            own->SetValue(given ? given->AsScalar<double>() : 0);
}

void GradientBuckets::Clear()
{
    for (const std::shared_ptr<Storage>& memory : m_memory)
        memory->Clear();
}

void GradientBuckets::ScaleGradients(double factor)
{
    for (size_t i = 0; i < m_buckets.size(); ++i)
        BackendFor(Device()).ScaleAndAdd(m_buckets[i].element, m_buckets[i].size, factor, BucketMemory(i), nullptr);
}

void GradientBuckets::Add(const GradientBuckets& other)
{
    const Backend& backend = BackendFor(Device());
    for (size_t i = 0; i < m_buckets.size(); ++i)
        backend.ScaleAndAdd(m_buckets[i].element, m_buckets[i].size, 1, BucketMemory(i), other.BucketMemory(i));
    backend.ScaleAndAdd(DataType::Double, 2, 1, Criteria().Data(), other.Criteria().Data());
}

DeviceDescriptor DeviceOf(const std::vector<Parameter>& parameters)
{
    if (parameters.empty())
        ThrowInvalidArgument("a learner needs one or more parameters");
    const DeviceDescriptor device = parameters.front().Value()->Device();
    for (const Parameter& parameter : parameters)
        if (parameter.Value()->Device() != device)
            ThrowInvalidArgument("{} is on {}, but {} is on {}: make them on one device", Describe(parameter),
                                 Describe(parameter.Value()->Device()), Describe(parameters.front()), Describe(device));
    return device;
}

const NDArrayView& GradientOf(const GradientMap& gradients, const Parameter& parameter)
{
    const auto entry = gradients.find(parameter);
    if (entry == gradients.end() || !entry->second)
        ThrowInvalidArgument("Update: no gradient was given for {}", Describe(parameter));
    const NDArrayView& gradient = *entry->second;
    if (gradient.GetDataType() != parameter.GetDataType() || gradient.Device() != parameter.Value()->Device() ||
        gradient.Shape().TotalSize() != parameter.Shape().TotalSize())
        ThrowInvalidArgument("Update: {} is not a gradient for {}", Describe(gradient), Describe(parameter));
    return gradient;
}
} // namespace lockstep
