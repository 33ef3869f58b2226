#include "Backends/Cuda/Cublas.h"

#include <fmt/core.h>

#include <bit>

#define LOCKSTEP_CUBLAS_SYMBOL(name) LOCKSTEP_SYMBOL(CublasLibrary(), name)
#define LOCKSTEP_CUBLAS(name, ...) Check(LOCKSTEP_CUBLAS_SYMBOL(name)(__VA_ARGS__), #name)

namespace lockstep::cuda
{
namespace
{
const Library& CublasLibrary()
{
    static const Library library("cuBLAS", ToolkitFiles("libcublas"));
    return library;
}

void Check(cublasStatus_t status, const char* call)
{
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(
            fmt::format("{} failed: {}", call, LOCKSTEP_CUBLAS_SYMBOL(cublasGetStatusString)(status)));
}

template <typename T>
cublasStatus_t Call(const auto& function, cublasHandle_t handle, const ColumnMajorGemm& gemm)
{
    const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto wide = [](size_t size) { return static_cast<int64_t>(size); };
    const T alpha = 1;
    const auto beta = static_cast<T>(gemm.beta);
    return function(handle, operation(gemm.transposeA), operation(gemm.transposeB), wide(gemm.m), wide(gemm.n),
                    wide(gemm.k), &alpha, static_cast<const T*>(gemm.a.memory), wide(gemm.a.leading),
                    wide(gemm.a.stride), static_cast<const T*>(gemm.b.memory), wide(gemm.b.leading),
                    wide(gemm.b.stride), &beta, static_cast<T*>(gemm.c.memory), wide(gemm.c.leading),
                    wide(gemm.c.stride), wide(gemm.batch));
}

cublasStatus_t CallWithBFloat16(cublasHandle_t handle, const ColumnMajorGemm& gemm)
{
    const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto wide = [](size_t size) { return static_cast<int64_t>(size); };
    const float alpha = 1;
    const auto beta = static_cast<float>(gemm.beta);
    return LOCKSTEP_CUBLAS_SYMBOL(cublasGemmStridedBatchedEx_64)(
        handle, operation(gemm.transposeA), operation(gemm.transposeB), wide(gemm.m), wide(gemm.n), wide(gemm.k),
        &alpha, gemm.a.memory, CUDA_R_16BF, wide(gemm.a.leading), wide(gemm.a.stride), gemm.b.memory, CUDA_R_16BF,
        wide(gemm.b.leading), wide(gemm.b.stride), &beta, gemm.c.memory, CUDA_R_32F, wide(gemm.c.leading),
        wide(gemm.c.stride), wide(gemm.batch), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}
} // namespace

Cublas::Cublas(const Context& context)
{
    CUstream stream = context.Use(Stream::Compute);
    LOCKSTEP_CUBLAS(cublasCreate, &m_handle);
    LOCKSTEP_CUBLAS(cublasSetStream, m_handle, stream);
    LOCKSTEP_CUBLAS(cublasSetMathMode, m_handle, AllowsTf32() ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);

    // With a workspace of ours, cuBLAS allocates nothing while a graph is being captured. The workspace must be set
    // after the stream, because setting the stream resets it.
    constexpr size_t workspaceBytes = size_t{32} << 20;
    CUdeviceptr workspace = 0;
    LOCKSTEP_CUDA(cuMemAlloc, &workspace, workspaceBytes);
    LOCKSTEP_CUBLAS(cublasSetWorkspace, m_handle, std::bit_cast<void*>(workspace), workspaceBytes);
}

void Cublas::Multiply(const ColumnMajorGemm& gemm) const
{
    if (gemm.hasBFloat16Operands)
        return Check(CallWithBFloat16(m_handle, gemm), "a cuBLAS product in bfloat16");
    Check(gemm.element == DataType::Float
              ? Call<float>(LOCKSTEP_CUBLAS_SYMBOL(cublasSgemmStridedBatched_64), m_handle, gemm)
              : Call<double>(LOCKSTEP_CUBLAS_SYMBOL(cublasDgemmStridedBatched_64), m_handle, gemm),
          "a cuBLAS product");
}
} // namespace lockstep::cuda
