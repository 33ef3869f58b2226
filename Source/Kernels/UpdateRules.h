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
    Adam,
    Adamax,
};

/// How many numbers a rule remembers for each weight.
constexpr size_t StateCount(UpdateRule rule)
{
    if (rule == UpdateRule::Sgd)
        return 0;
    return rule == UpdateRule::Momentum ? 1 : 2;
}

/// One minibatch's settings.
template <typename T>
struct UpdateCoefficients
{
    T gradientScale = 1;
    T rate = 0; ///< With Adam's bias correction.
    T momentum = 0;
    T gain = 1; ///< The gradient's weight in the momentum term.
    T varianceMomentum = 0;
    T epsilon = 0;

    template <typename U>
    UpdateCoefficients<U> As() const
    {
        return {U(gradientScale), U(rate), U(momentum), U(gain), U(varianceMomentum), U(epsilon)};
    }
};

/// Updates weight `i`. State `k` of that weight is `state[k * stride + i]`.
template <UpdateRule Rule, typename T>
[[gnu::always_inline]] inline void UpdateWeight(const UpdateCoefficients<T>& c, T* weights, const T* gradients,
                                                T* state, size_t stride, size_t i)
{
    const T gradient = c.gradientScale * gradients[i];
    if constexpr (Rule == UpdateRule::Sgd)
    {
        weights[i] -= c.rate * gradient;
    }
    else if constexpr (Rule == UpdateRule::Momentum)
    {
        // As in CNTK, the velocity includes the rate, so a new rate takes hold gradually.
        const T velocity = c.momentum * state[i] + c.gain * c.rate * gradient;
        state[i] = velocity;
        weights[i] -= velocity;
    }
    else
    {
        T spread = c.varianceMomentum * state[i];
        if constexpr (Rule == UpdateRule::Adam)
            spread += (1 - c.varianceMomentum) * gradient * gradient;
        else
            spread = spread < fabs(gradient) ? fabs(gradient) : spread;
        const T mean = c.momentum * state[stride + i] + c.gain * gradient;
        state[i] = spread;
        state[stride + i] = mean;
        weights[i] -= c.rate * mean / ((Rule == UpdateRule::Adam ? sqrt(spread) : spread) + c.epsilon);
    }
}

/// Calls `body.operator()<rule>()`.
template <typename Body>
void WithUpdateRule(UpdateRule rule, const Body& body)
{
    switch (rule)
    {
    case UpdateRule::Sgd: return body.template operator()<UpdateRule::Sgd>();
    case UpdateRule::Momentum: return body.template operator()<UpdateRule::Momentum>();
    case UpdateRule::Adam: return body.template operator()<UpdateRule::Adam>();
    case UpdateRule::Adamax: return body.template operator()<UpdateRule::Adamax>();
    }
}
} // namespace lockstep
