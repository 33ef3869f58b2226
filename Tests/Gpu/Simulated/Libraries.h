// What cuBLAS and cuDNN do with a call, by their documentation, on real addresses.
#pragma once

#include "Backends/Gpu/GpuCompute.h"

namespace simulated
{
/// Through the CPU's BLAS, which checks the leading dimensions as cuBLAS does.
void Multiply(const lockstep::ColumnMajorGemm& gemm);

void Slide(const lockstep::WindowCall& call, const void* first, const void* second, void* result, bool accumulate);
} // namespace simulated
