// The tuned CPU path: OpenBLAS and oneDNN for products and convolutions, and Highway for the rest.
#pragma once

#include "Backends/Backend.h"

namespace lockstep
{
const Backend& CpuBackend();
} // namespace lockstep
