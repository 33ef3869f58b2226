// The parameters of a layer.
#pragma once

#include "Lockstep/Layers.h"

#include <map>
#include <mutex>

namespace lockstep
{
/// Returns `init` with the ranks filled in that it leaves to be inferred. `seed` replaces its seed, unless `seed` asks
/// for an automatic one.
CNTK::ParameterInitializer WithSeedAndRanks(CNTK::ParameterInitializer init, unsigned long seed, int outputRank = 1,
                                            int filterRank = 0);

/// Makes each parameter of a layer when it is first asked for. Copies of this object share the parameters.
class LayerWeights
{
public:
    explicit LayerWeights(std::wstring layerName);

    CNTK::Variable Learned(const std::wstring& name, const CNTK::NDShape& shape, const CNTK::Variable& input,
                           const CNTK::ParameterInitializer& init) const;
    CNTK::Variable Learned(const std::wstring& name, const CNTK::NDShape& shape, const CNTK::Variable& input,
                           double value) const;

    /// A constant that starts as zeros and that an operator updates, such as a running mean.
    CNTK::Variable Statistic(const std::wstring& name, const CNTK::NDShape& shape, const CNTK::Variable& input) const;

    std::wstring FullName(const std::wstring& name) const;

private:
    struct Shared
    {
        std::mutex mutex;
        std::map<std::wstring, CNTK::Variable> byName;
    };

    CNTK::Variable FindOrMake(const std::wstring& name, const std::function<CNTK::Variable()>& make) const;

    std::wstring m_layerName;
    std::shared_ptr<Shared> m_shared = std::make_shared<Shared>();
};

/// Refuses sizes of 0, and an empty list.
void RequireSizes(const char* layer, const char* what, const std::vector<size_t>& sizes);
} // namespace lockstep
