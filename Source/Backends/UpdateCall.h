// One update of one parameter, as a learner hands it to a back end.
#pragma once

#include "Base/Arithmetic.h"
#include "Kernels/UpdateRules.h"
#include "Tensor/Elements.h"

namespace lockstep
{
struct UpdateCall
{
    UpdateRule rule = UpdateRule::Sgd;
    UpdateCoefficients<double> coefficients;
    DataType element = DataType::Float;
    size_t count = 0;
    void* weights = nullptr;
    const void* gradients = nullptr;
    void* state = nullptr;       ///< StateCount(rule) blocks of `count` elements.
    const void* noise = nullptr; ///< Added to the weights, if given.

    /// Whether AdaGrad or RMSProp divides the rate by the mean of its multipliers.
    bool averagesMultipliers = false;
    double* scratch = nullptr; ///< ScratchSize() numbers on the device.

    bool IsPlain() const
    {
        return coefficients.elementBound < 0 && coefficients.l2 == 0 && coefficients.l1 == 0 && !noise;
    }
    bool ClipsNorm() const { return coefficients.normBound >= 0; }
    size_t Blocks() const { return CeilDivide(count, SumBlock); }
    size_t ScratchSize() const { return ClipsNorm() || averagesMultipliers ? 2 + Blocks() * (1 + SumLanes) : 0; }

    UpdateSum Multipliers() const
    {
        return rule == UpdateRule::AdaGrad ? UpdateSum::AdaGradMultipliers : UpdateSum::RmsPropMultipliers;
    }

    template <typename T>
    UpdateTensors<T> Tensors() const
    {
        return {static_cast<T*>(weights), static_cast<const T*>(gradients), static_cast<T*>(state),
                static_cast<const T*>(noise), count};
    }
};
} // namespace lockstep
