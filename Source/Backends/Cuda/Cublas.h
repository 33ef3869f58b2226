// Matrix products with cuBLAS, in a GPU's compute stream.
#pragma once

#include "Backends/Cuda/Context.h"
#include "Backends/Gpu/GpuCompute.h"

#include <cublas_v2.h>

namespace lockstep::cuda
{
/// The handle is never destroyed. Like the context, it lasts until the process ends.
class Cublas
{
public:
    explicit Cublas(const Context& context);
    void Multiply(const ColumnMajorGemm& gemm) const;

private:
    cublasHandle_t m_handle = nullptr;
};
} // namespace lockstep::cuda
