// Measures a derivative by central differences, and decides whether a computed gradient contradicts it.
#pragma once

#include <functional>
#include <span>
#include <vector>

namespace lockstep::vetting
{
/// A weighted sum of a function's outputs, as one element of one operand varies.
struct Probe
{
    std::function<std::vector<double>(double element)> outputsAt;
    std::span<const double> weights;
    double element = 0;
    bool isFloat = false;

    /// The outputs at `element`. Without them, Slope::bend is not measured.
    std::span<const double> outputs{};
};

struct Slope
{
    double value = 0;
    double bend = 0;  ///< How much the two one-sided differences disagree, as they do at a kink.
    double noise = 0; ///< The error that rounding the outputs causes.
    bool isFlat = true;
};

Slope CentralDifference(const Probe& probe, double step);

struct Judgement
{
    enum class Kind : unsigned char
    {
        Agrees,
        Undecided,
        Differs,
    };

    Kind kind;
    double slope;
};

struct Claim
{
    double gradient;
    double largestGradient; ///< Of all elements of the operand.
    double operandSize;     ///< The typical magnitude of the operand's elements, which is not 0.
    double tolerance;
};

/// No one step suits every function, so this tries a series of them. A gradient agrees if any step confirms it. It
/// differs only if three steps in a row give the same slope, at which the function is smooth and rounding is small.
Judgement Judge(const Probe& probe, const Claim& claim);
} // namespace lockstep::vetting
