// Tensors of random numbers. As in CNTK, they are drawn as doubles from Boost's distributions over mt19937_64.
#pragma once

#include "Tensor/Elements.h"

namespace lockstep
{
void FillUniform(NDArrayView& view, double low, double high, unsigned long seed);

/// Draws again while a number lies more than `maxDeviations` from the mean.
void FillNormal(NDArrayView& view, double mean, double deviation, unsigned long seed, double maxDeviations);

/// `seed`, unless it asks for the next one from the worker's counter.
unsigned long ResolveSeed(unsigned long seed);
} // namespace lockstep
