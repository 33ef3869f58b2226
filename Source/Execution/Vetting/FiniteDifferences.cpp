#include "Execution/Vetting/FiniteDifferences.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace lockstep::vetting
{
namespace
{
// The steps start at a tenth of the element's size. Their ratio is not a power of two, because rounded outputs could
// then give the same wrong slope several times.
constexpr double FirstStep = 0.1;
constexpr double StepRatio = 0.3;
constexpr size_t StepsInFloat = 8;
constexpr size_t StepsInDouble = 13;

struct Estimate
{
    double slope = 0;
    double error = HUGE_VAL;
    size_t finestStep = 0;
};

// Returns the slope of the three consecutive steps that agree best.
Estimate BestEstimate(std::span<const Slope> slopes)
{
    if (std::ranges::all_of(slopes, &Slope::isFlat))
        return {0, slopes.front().noise, slopes.size()};
    Estimate best;
    for (size_t k = 2; k < slopes.size(); ++k)
    {
        const double slope = slopes[k - 1].value;
        const double error = std::abs(slopes[k - 2].value - slope) + std::abs(slopes[k].value - slope) +
                             2 * slopes[k].bend + slopes[k].noise;
        // A function may round more coarsely inside than in its outputs. The finer steps show by how much.
        double hidden = 0;
        for (size_t finer = k + 1; finer < slopes.size(); ++finer)
            hidden = std::max(hidden, std::abs(slopes[finer].value - slope) *
                                          std::pow(StepRatio, static_cast<double>(finer - k + 1)));
        if (error + hidden < std::min(best.error, std::abs(slope) / 10))
            best = {slope, error + hidden, k};
    }
    return best;
}
} // namespace

// The weights have random signs, so the errors of the outputs add up as the root of the sum of their squares.
Slope CentralDifference(const Probe& probe, double step)
{
    const auto rounded = [&](double x) { return probe.isFloat ? static_cast<double>(static_cast<float>(x)) : x; };
    const double high = rounded(probe.element + step);
    const double low = rounded(probe.element - (high - probe.element));
    const std::vector<double> above = probe.outputsAt(high);
    const std::vector<double> below = probe.outputsAt(low);
    if (above.size() != probe.weights.size() || below.size() != probe.weights.size())
        return {NAN, NAN, NAN, false};

    Slope slope;
    double largest = 0; // Any output may have swallowed the change.
    for (size_t i = 0; i < above.size(); ++i)
    {
        const double weight = probe.weights[i];
        const double centre = probe.outputs.empty() ? (above[i] + below[i]) / 2 : probe.outputs[i];
        largest = std::max(largest, std::abs(weight * centre));
        if (weight == 0 || (above[i] == centre && below[i] == centre))
            continue;
        slope.isFlat = false;
        slope.value += weight * (above[i] - below[i]);
        slope.bend += std::pow(weight * (above[i] + below[i] - 2 * centre), 2);
        slope.noise += std::pow(weight * centre, 2);
    }
    const double width = high - low;
    const double epsilon = probe.isFloat ? static_cast<double>(FLT_EPSILON) : DBL_EPSILON;
    return {slope.value / width, 2 * std::sqrt(slope.bend) / width,
            4 * epsilon * std::sqrt(slope.noise + largest * largest) / width, slope.isFlat};
}

Judgement Judge(const Probe& probe, const Claim& claim)
{
    using enum Judgement::Kind;
    const auto sizeWith = [&](double slope) {
        const double own = std::isfinite(claim.gradient) ? std::abs(claim.gradient) : 0;
        return std::max({std::abs(slope), own, claim.largestGradient / 100});
    };
    const auto gapTo = [&](double slope) {
        return std::isfinite(claim.gradient) ? std::abs(slope - claim.gradient) : HUGE_VAL;
    };

    // The likeliest step comes first, so that a correct gradient usually costs two evaluations.
    std::vector<Slope> slopes(probe.isFloat ? StepsInFloat : StepsInDouble);
    const size_t likeliest = slopes.size() - 5;
    const double scale = std::max(std::abs(probe.element), claim.operandSize);
    for (size_t turn = 0; turn < slopes.size(); ++turn)
    {
        const size_t k = (likeliest + slopes.size() - turn) % slopes.size();
        const Slope slope = slopes[k] =
            CentralDifference(probe, scale * FirstStep * std::pow(StepRatio, static_cast<double>(k)));
        const bool mayBeSwallowed = slope.isFlat && k != 0 && !(slope.noise < claim.largestGradient / 20);
        if (std::isfinite(slope.value) && !mayBeSwallowed &&
            gapTo(slope.value) <= claim.tolerance * sizeWith(slope.value))
            return {Agrees, slope.value};
    }

    const Estimate best = BestEstimate(slopes);
    const double gap = gapTo(best.slope);
    const double margin = claim.tolerance * sizeWith(best.slope);
    if (gap <= margin + 4 * best.error)
        return {best.error <= sizeWith(best.slope) / 100 ? Agrees : Undecided, best.slope};

    // The three steps may have been too coarse to see a ripple or a short flat stretch, which a finer step does see.
    for (size_t k = best.finestStep + 1; k < StepsInFloat; ++k)
        if (slopes[k].noise < gap / 64 && gapTo(slopes[k].value) <= margin + 2 * slopes[k].bend)
            return {Undecided, best.slope};
    return {Differs, best.slope};
}
} // namespace lockstep::vetting
