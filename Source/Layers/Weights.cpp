#include "Layers/Weights.h"

#include "Base/Errors.h"

#include <algorithm>

using namespace CNTK;

namespace lockstep
{
ParameterInitializer WithSeedAndRanks(ParameterInitializer init, unsigned long seed, int outputRank, int filterRank)
{
    for (const auto& [key, rank] : {std::pair(L"outputRank", outputRank), std::pair(L"filterRank", filterRank)})
        if (init.Contains(key) && init[key].Value<int>() == SentinelValueForInferParamInitRank)
            init[key] = rank;
    if (seed != SentinelValueForAutoSelectRandomSeed && init.Contains(L"randomSeed"))
        init[L"randomSeed"] = size_t{seed};
    return init;
}

LayerWeights::LayerWeights(std::wstring layerName) : m_layerName(std::move(layerName))
{
}

Variable LayerWeights::Learned(const std::wstring& name, const NDShape& shape, const Variable& input,
                               const ParameterInitializer& init) const
{
    return FindOrMake(name, [&] {
        return Parameter(shape, input.GetDataType(), init, DeviceDescriptor::UseDefaultDevice(), FullName(name));
    });
}

Variable LayerWeights::Learned(const std::wstring& name, const NDShape& shape, const Variable& input,
                               double value) const
{
    return Learned(name, shape, input, ConstantInitializer(value));
}

Variable LayerWeights::Statistic(const std::wstring& name, const NDShape& shape, const Variable& input) const
{
    return FindOrMake(name, [&] {
        return Constant(shape, input.GetDataType(), 0.0, DeviceDescriptor::UseDefaultDevice(), FullName(name));
    });
}

std::wstring LayerWeights::FullName(const std::wstring& name) const
{
    return m_layerName.empty() ? name : m_layerName + L"." + name;
}

Variable LayerWeights::FindOrMake(const std::wstring& name, const std::function<Variable()>& make) const
{
    const std::scoped_lock lock(m_shared->mutex);
    Variable& variable = m_shared->byName[name];
    if (!variable.IsInitialized())
        variable = make();
    return variable;
}

void RequireSizes(const char* layer, const char* what, const std::vector<size_t>& sizes)
{
    if (sizes.empty() || std::ranges::count(sizes, size_t{0}) != 0)
        ThrowInvalidArgument("{}: {} must be at least 1", layer, what);
}
} // namespace lockstep
