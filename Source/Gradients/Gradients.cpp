#include "Gradients/Gradients.h"

#include "Base/Errors.h"
#include "Base/Text.h"

namespace lockstep
{
const std::byte* GivenGradients::Dense(size_t parameter)
{
    const NDArrayView& given = GradientOf(m_given, m_parameters[parameter]);
    if (!given.IsSparse())
        return BytesOf(given);
    NDArrayViewPtr& copy = m_denseCopies[m_parameters[parameter]];
    if (!copy)
    {
        copy = std::make_shared<NDArrayView>(given.GetDataType(), given.Shape(), given.Device());
        copy->CopyFrom(given);
    }
    return BytesOf(*copy);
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

size_t DigestOf(const NDArrayView& view)
{
    const NDArrayViewPtr onHost = OnDevice(view.Alias(true), DeviceDescriptor::CPUDevice());
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(BytesOf(*onHost)), ByteSize(view.GetDataType(), view.Shape())});
}
} // namespace lockstep
