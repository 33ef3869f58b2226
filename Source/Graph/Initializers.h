// Running a ParameterInitializer.
#pragma once

#include "Lockstep/Initializers.h"
#include "Tensor/Elements.h"

namespace lockstep
{
/// Gives the initializer the worker's next seed, if it asks for one.
CNTK::ParameterInitializer WithSeed(CNTK::ParameterInitializer initializer);

void Initialize(NDArrayView& view, const CNTK::ParameterInitializer& initializer);
} // namespace lockstep
