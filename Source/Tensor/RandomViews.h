// Filling tensors on the CPU with random numbers. To get CNTK's values, they are drawn as doubles from Boost's
// distributions over mt19937_64.
#pragma once

#include "Tensor/Elements.h"

namespace lockstep
{
/// Fills `view` with numbers from [low, high).
void FillUniform(NDArrayView& view, double low, double high, unsigned long seed);

/// Fills `view` from a normal distribution. A number that is more than `maxDeviations` standard deviations from the
/// mean is drawn again.
void FillNormal(NDArrayView& view, double mean, double deviation, unsigned long seed, double maxDeviations);

/// Returns `seed`, or the worker's next automatic seed if `seed` is SentinelValueForAutoSelectRandomSeed.
unsigned long ResolveSeed(unsigned long seed);
} // namespace lockstep
