// One update of one parameter, as a learner hands it to a back end.
#pragma once

#include "Base/Arithmetic.h"
#include "Kernels/UpdateRules.h"
#include "Tensor/Elements.h"

#include <optional>

namespace lockstep
{
/// For a call that has only a slice of its parameter. The sums that it needs are over all slices, so the caller first
/// has each slice add its terms to them, one sum after the other.
struct UpdateSlice
{
    enum class Task : uint8_t
    {
        AddSquares,
        AddMultipliers,
        Update,
    };

    Task task;
    double* squares; ///< On the device, like the next.
    double* multipliers;
    size_t wholeCount;
};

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
    std::optional<UpdateSlice> slice{};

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

    size_t WholeCount() const { return slice ? slice->wholeCount : count; }

    /// For the host: applies the sums to the coefficients, and returns whether the weights are to move.
    /// `total(sum)` adds up this call's terms with the coefficients as they are then.
    bool Settle(const auto& total)
    {
        if (slice && slice->task == UpdateSlice::Task::AddSquares)
        {
            *slice->squares += total(UpdateSum::Squares);
            return false;
        }
        if (ClipsNorm())
            coefficients.ClipNorm(slice ? *slice->squares : total(UpdateSum::Squares));
        if (slice && slice->task == UpdateSlice::Task::AddMultipliers)
        {
            *slice->multipliers += total(Multipliers());
            return false;
        }
        if (averagesMultipliers)
            coefficients.DivideByMeanMultiplier(slice ? *slice->multipliers : total(Multipliers()), WholeCount());
        return true;
    }

    template <typename T>
    UpdateTensors<T> Tensors() const
    {
        return {static_cast<T*>(weights), static_cast<const T*>(gradients), static_cast<T*>(state),
                static_cast<const T*>(noise), count};
    }
};
} // namespace lockstep
