#include "Training/GradientBuckets.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Runtime/Execution.h"

#include <algorithm>

namespace lockstep
{
GradientBuckets::GradientBuckets(std::vector<Parameter> parameters, std::vector<compiler::Bucket> buckets)
    : m_parameters(std::move(parameters)), m_buckets(std::move(buckets)), m_views(m_parameters.size())
{
    for (const compiler::Bucket& bucket : m_buckets)
    {
        const size_t elementBytes = DataTypeSize(bucket.element);
        m_memory.push_back(Storage::Zeros(bucket.size * elementBytes));
        for (const auto [gradient, offset] : bucket.members)
            m_views[gradient] = Access::Make<NDArrayView>(bucket.element, m_parameters[gradient].Shape(),
                                                          m_memory.back(), offset * elementBytes);
    }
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
        ReadElements(gradient, 0, gradient.Shape().TotalSize(), gradient.GetDataType(), GradientMemory(i));
    }
}

void GradientBuckets::Clear()
{
    for (const std::shared_ptr<Storage>& memory : m_memory)
        std::fill_n(memory->Data(), memory->Bytes(), std::byte{0});
}

void GradientBuckets::Scale(double factor)
{
    ScaleAndAdd(factor, nullptr);
}

void GradientBuckets::Add(const GradientBuckets& other)
{
    ScaleAndAdd(1, &other);
}

void GradientBuckets::ScaleAndAdd(double factor, const GradientBuckets* other)
{
    for (size_t i = 0; i < m_buckets.size(); ++i)
        BackendFor(m_views.front()->Device())
            .ScaleAndAdd(m_buckets[i].element, m_buckets[i].size, factor, BucketMemory(i),
                         other ? other->BucketMemory(i) : nullptr);
}

const NDArrayView& GradientOf(const GradientMap& gradients, const Parameter& parameter)
{
    const auto entry = gradients.find(parameter);
    if (entry == gradients.end() || !entry->second)
        ThrowInvalidArgument("Update: no gradient was given for {}", Describe(parameter));
    const NDArrayView& gradient = *entry->second;
    if (gradient.GetDataType() != parameter.GetDataType() ||
        gradient.Shape().TotalSize() != parameter.Shape().TotalSize())
        ThrowInvalidArgument("Update: {} is not a gradient for {}", Describe(gradient), Describe(parameter));
    return gradient;
}
} // namespace lockstep
