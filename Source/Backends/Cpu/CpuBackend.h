// The optimized CPU back end. It uses vectorized loops of its own, and oneDNN and OpenBLAS for some products and
// convolutions.
#pragma once

#include "Backends/Backend.h"

namespace lockstep
{
const Backend& CpuBackend();
} // namespace lockstep
