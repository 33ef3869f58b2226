// A back end of plain loops in double, against which the other back ends are tested.
#pragma once

#include "Backends/Backend.h"

namespace lockstep
{
const Backend& ReferenceBackend();
} // namespace lockstep
