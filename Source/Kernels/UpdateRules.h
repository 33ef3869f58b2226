// What each learner does to one weight, written once for every back end.
// GPU kernels are compiled from this very text, without standard headers.
#pragma once

#ifndef LOCKSTEP_WITHOUT_HEADERS
#include <cmath>
#include <cstddef>
#include <cstdint>
#endif

namespace lockstep
{
#ifndef LOCKSTEP_WITHOUT_HEADERS
using std::fabs;
using std::sqrt;
#endif

enum class UpdateRule : uint8_t
{
    Sgd,
    Momentum,
    Nesterov,
    AdaGrad,
    AdaDelta,
    FsAdaGrad,
    Adam,
    Adamax,
    RmsProp,
};

/// How many numbers a rule remembers for each weight. Their order is that of CNTK's checkpoints.
constexpr size_t StateCount(UpdateRule rule)
{
    switch (rule)
    {
    case UpdateRule::Sgd: return 0;
    case UpdateRule::Momentum:
    case UpdateRule::Nesterov:
    case UpdateRule::AdaGrad: return 1;
    case UpdateRule::RmsProp: return 3;
    default: return 2;
    }
}

/// One minibatch's settings. All have one type, so that a GPU kernel can take them as a list.
template <typename T>
struct UpdateCoefficients
{
    T gradientScale = 1;
    T rate = 0; ///< With Adam's bias correction.
    T momentum = 0;
    T gain = 1; ///< The gradient's weight in the momentum term.
    T varianceMomentum = 0;
    T epsilon = 0;
    T targetSpread = 1; ///< What FSAdaGrad scales a gradient's root mean square to.

    // RMSProp's step sizes. `isFirst` is 1 while the state is not yet filled in.
    T growth = 1;
    T shrinkage = 1;
    T greatestStep = 0;
    T leastStep = 0;
    T isFirst = 0;

    // A negative bound is none.
    T elementBound = -1;
    T normBound = -1;
    T l2 = 0;
    T l1 = 0; ///< How far a weight moves toward zero.

    template <typename U>
    UpdateCoefficients<U> As() const
    {
        return {U(gradientScale),    U(rate),         U(momentum),     U(gain),
                U(varianceMomentum), U(epsilon),      U(targetSpread), U(growth),
                U(shrinkage),        U(greatestStep), U(leastStep),    U(isFirst),
                U(elementBound),     U(normBound),    U(l2),           U(l1)};
    }

    /// Shrinks a gradient whose elements, before any scaling, have this sum of squares.
    void ClipNorm(T sumOfSquares)
    {
        const T norm = gradientScale * sqrt(sumOfSquares);
        if (norm > normBound)
            gradientScale *= normBound / norm;
    }

    void DivideByMeanMultiplier(T sumOfMultipliers, size_t count) { rate /= sumOfMultipliers / T(count); }
};

template <typename T>
struct UpdateTensors
{
    T* weights;
    const T* gradients;
    T* state;
    const T* noise; ///< May be null.
    size_t count;

    [[gnu::always_inline]] T& State(size_t which, size_t i) const { return state[which * count + i]; }
};

template <typename T>
[[gnu::always_inline]] inline T Lesser(T a, T b)
{
    return b < a ? b : a;
}

template <typename T>
[[gnu::always_inline]] inline T Greater(T a, T b)
{
    return a < b ? b : a;
}

/// What the rule sees: scaled, truncated, and with the L2 term.
template <typename T>
[[gnu::always_inline]] inline T AdjustedGradient(const UpdateCoefficients<T>& c, const UpdateTensors<T>& t, size_t i)
{
    const T scaled = c.gradientScale * t.gradients[i];
    const T truncated = Greater(Lesser(scaled, c.elementBound), -c.elementBound);
    return (c.elementBound < 0 ? scaled : truncated) + c.l2 * t.weights[i];
}

/// What AdaGrad or RMSProp multiplies a gradient by. Only with `Advance` does the state move on.
template <UpdateRule Rule, bool Advance, typename T>
[[gnu::always_inline]] inline T Multiplier(const UpdateCoefficients<T>& c, const UpdateTensors<T>& t, size_t i,
                                           T gradient)
{
    const T square = gradient * gradient;
    const T remembered = t.State(0, i);
    if constexpr (Rule == UpdateRule::AdaGrad)
    {
        if constexpr (Advance)
            t.State(0, i) = remembered + square;
        return 1 / sqrt(remembered + square + T(1e-16F));
    }
    else
    {
        const T variance =
            c.varianceMomentum * (c.isFirst != 0 ? square : remembered) + (1 - c.varianceMomentum) * square;
        const T sign = (gradient > 0 ? T(1) : T(0)) - (gradient < 0 ? T(1) : T(0));
        const T agreement = (1 - c.isFirst) * t.State(1, i) * sign;
        const T stored = t.State(2, i);
        const T before = c.isFirst != 0 ? T(0.02) : stored;
        const T step =
            agreement > 0 ? Lesser(before * c.growth, c.greatestStep) : Greater(before * c.shrinkage, c.leastStep);
        if constexpr (Advance)
        {
            t.State(0, i) = variance;
            t.State(1, i) = sign;
            t.State(2, i) = step;
        }
        return step / sqrt(variance + T(1e-6F));
    }
}

/// Moves the state on, and returns what to subtract from weight `i`.
template <UpdateRule Rule, typename T>
[[gnu::always_inline]] inline T Descent(const UpdateCoefficients<T>& c, const UpdateTensors<T>& t, size_t i, T gradient)
{
    if constexpr (Rule == UpdateRule::Sgd)
    {
        return c.rate * gradient;
    }
    else if constexpr (Rule == UpdateRule::Momentum || Rule == UpdateRule::Nesterov)
    {
        // As in CNTK, the velocity includes the rate, so a new rate takes hold gradually.
        const T push = c.gain * c.rate * gradient;
        const T velocity = c.momentum * t.State(0, i) + push;
        t.State(0, i) = velocity;
        return Rule == UpdateRule::Momentum ? velocity : c.momentum * velocity + push;
    }
    else if constexpr (Rule == UpdateRule::AdaGrad || Rule == UpdateRule::RmsProp)
    {
        return c.rate * (gradient * Multiplier<Rule, true>(c, t, i, gradient));
    }
    else
    {
        const T faded = c.varianceMomentum * t.State(0, i);
        const T spread = Rule == UpdateRule::Adamax ? Greater(faded, fabs(gradient))
                                                    : faded + (1 - c.varianceMomentum) * gradient * gradient;
        const T second = t.State(1, i);
        t.State(0, i) = spread;
        if constexpr (Rule == UpdateRule::AdaDelta)
        {
            const T delta = sqrt(second + c.epsilon) / sqrt(spread + c.epsilon) * gradient;
            t.State(1, i) = c.varianceMomentum * second + (1 - c.varianceMomentum) * delta * delta;
            return c.rate * delta;
        }
        else if constexpr (Rule == UpdateRule::FsAdaGrad)
        {
            const T boost = Lesser(c.targetSpread / sqrt(spread), T(10));
            const T scaled = gradient * (spread != 0 ? boost : T(1));
            const T mean = c.momentum * second + c.gain * scaled;
            t.State(1, i) = c.momentum > 0 ? mean : second;
            return c.rate * mean;
        }
        else
        {
            const T mean = c.momentum * second + c.gain * gradient;
            t.State(1, i) = mean;
            return c.rate * mean / ((Rule == UpdateRule::Adam ? sqrt(spread) : spread) + c.epsilon);
        }
    }
}

/// `IsPlain` leaves out truncation, regularization and noise.
template <UpdateRule Rule, bool IsPlain, typename T>
[[gnu::always_inline]] inline void UpdateWeight(const UpdateCoefficients<T>& c, const UpdateTensors<T>& t, size_t i)
{
    if constexpr (IsPlain)
    {
        t.weights[i] -= Descent<Rule>(c, t, i, c.gradientScale * t.gradients[i]);
    }
    else
    {
        const T moved = t.weights[i] - Descent<Rule>(c, t, i, AdjustedGradient(c, t, i));
        const T noisy = t.noise ? moved + t.noise[i] : moved;
        t.weights[i] = noisy - Greater(Lesser(noisy, c.l1), -c.l1);
    }
}

/// An update may first need two sums over the tensor: of the gradient's squares, and of the rule's multipliers.
enum class UpdateSum : uint8_t
{
    Squares,
    AdaGradMultipliers,
    RmsPropMultipliers,
};

template <UpdateSum Sum, typename T>
[[gnu::always_inline]] inline double UpdateTerm(const UpdateCoefficients<T>& c, const UpdateTensors<T>& t, size_t i)
{
    constexpr UpdateRule rule = Sum == UpdateSum::AdaGradMultipliers ? UpdateRule::AdaGrad : UpdateRule::RmsProp;
    if constexpr (Sum == UpdateSum::Squares)
        return double(t.gradients[i]) * double(t.gradients[i]);
    else
        return Multiplier<rule, false>(c, t, i, AdjustedGradient(c, t, i));
}

/// Every back end adds in one order: each lane of a block takes every SumLanes-th term, then come the lanes of each
/// block, and then the blocks.
constexpr size_t SumLanes = 32;
constexpr size_t SumBlock = 4096;

/// Calls `body.operator()<rule>()`.
template <UpdateRule Rule = UpdateRule::Sgd, typename Body>
void WithUpdateRule(UpdateRule rule, const Body& body)
{
    if (rule == Rule)
        body.template operator()<Rule>();
    else if constexpr (Rule != UpdateRule::RmsProp)
        WithUpdateRule<static_cast<UpdateRule>(static_cast<int>(Rule) + 1)>(rule, body);
}
} // namespace lockstep
