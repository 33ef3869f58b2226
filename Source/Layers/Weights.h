// The parameters of a layer.
#pragma once

#include "Lockstep/Layers.h"

#include <map>
#include <mutex>

namespace lockstep
{
/// `init` with its open ranks filled in, and with `seed` if that is one.
CNTK::ParameterInitializer Completed(CNTK::ParameterInitializer init, unsigned long seed, int outputRank = 1,
                                     int filterRank = 0);

/// Makes each parameter when it is first asked for. Copies share them.
class LayerWeights
{
public:
    explicit LayerWeights(std::wstring layerName);

    CNTK::Variable Learned(const std::wstring& name, const CNTK::NDShape& shape, const CNTK::Variable& input,
                           const CNTK::ParameterInitializer& init) const;
    CNTK::Variable Learned(const std::wstring& name, const CNTK::NDShape& shape, const CNTK::Variable& input,
                           double value) const;

    /// A constant of zeros, which an operator updates.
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
