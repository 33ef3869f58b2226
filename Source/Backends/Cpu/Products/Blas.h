// Matrix products by OpenBLAS, on all of this rank's threads.
#pragma once

#include "Backends/Gemm.h"

namespace lockstep::cpu
{
/// Overwrites `c` or, with `accumulate`, adds to it.
template <typename T>
void Multiply(const Gemm& gemm, const T* a, const T* b, T* c, bool accumulate = false);
} // namespace lockstep::cpu
