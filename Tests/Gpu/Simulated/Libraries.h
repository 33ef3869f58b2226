// Simulations of cuBLAS and cuDNN that follow their documentation. They take host addresses, as Memory::Resolve gives.
#pragma once

#include "Backends/Gpu/GpuCompute.h"

namespace simulated
{
/// Multiplies with the CPU's BLAS, which checks the leading dimensions as cuBLAS does.
void Multiply(const lockstep::ColumnMajorGemm& gemm);

void Slide(const lockstep::WindowCall& call, const void* first, const void* second, void* result, bool accumulate);
} // namespace simulated
