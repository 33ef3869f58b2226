#include "Base/Errors.h"
#include "Lockstep/Layers.h"

namespace CNTK::Layers
{
Layer::Layer(FunctionPtr (*op)(const Variable& operand, const std::wstring& name))
{
    if (op != nullptr)
        m_apply = [op](const Variable& input) { return op(input, L""); };
}

FunctionPtr Layer::operator()(const Variable& input, const std::wstring& name) const
{
    // A Combine passes on exactly this variable, even if it is one of several outputs.
    const FunctionPtr result = m_apply ? m_apply(input) : Combine({input});
    if (!result)
        lockstep::ThrowInvalidArgument("a layer returned a null FunctionPtr");
    return name.empty() ? result : Alias(result, name);
}

Layer Sequential(const std::vector<Layer>& layers)
{
    return [layers](const Variable& input) {
        FunctionPtr result = Layer()(input);
        for (const Layer& layer : layers)
            result = layer(result);
        return result;
    };
}

Layer LayerStack(size_t count, const std::function<Layer(size_t)>& makeLayer)
{
    std::vector<Layer> layers;
    layers.reserve(count);
    for (size_t i = 0; i < count; ++i)
        layers.push_back(makeLayer(i));
    return Sequential(layers);
}
} // namespace CNTK::Layers
