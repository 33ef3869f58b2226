// Running a ParameterInitializer.
#pragma once

#include "Lockstep/Initializers.h"
#include "Tensor/Elements.h"

namespace lockstep
{
/// If the initializer's seed is to be chosen automatically, sets it to the worker's next seed.
CNTK::ParameterInitializer WithSeed(CNTK::ParameterInitializer initializer);

void Initialize(NDArrayView& view, const CNTK::ParameterInitializer& initializer);
} // namespace lockstep
