#include "Backends/Cpu/Products.h"

#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"
#include "Base/Errors.h"

#include <cblas.h>
#include <dnnl.h>

#include <atomic>
#include <limits>
#include <string_view>

namespace lockstep::cpu
{
namespace
{
// OpenBLAS is preferred because oneDNN's sgemm allocates on every call. But OpenBLAS goes by the processor's model
// number, and runs SSE kernels on one that it does not know; oneDNN goes by the instruction set.
bool SetUpOpenBlas()
{
    if (openblas_get_parallel() == OPENBLAS_THREAD)
        openblas_set_num_threads(1); // Its OpenMP build takes that from ComputeScope.
    constexpr std::array<std::string_view, 6> withoutAvx{"Katmai",  "Prescott", "Core2",
                                                         "Nehalem", "Opteron",  "Barcelona"};
    return std::ranges::count(withoutAvx, std::string_view(openblas_get_corename())) == 0;
}

// One product on one thread. Returns false if it ran out of memory.
template <typename T>
bool MultiplyOnce(const Gemm& gemm, const T* a, const T* b, T* c, bool accumulate)
{
    static const bool openBlasIsTuned = SetUpOpenBlas();
    const auto m = static_cast<blasint>(gemm.m);
    const auto n = static_cast<blasint>(gemm.n);
    const auto k = static_cast<blasint>(gemm.k);
    const auto lda = static_cast<blasint>(gemm.leadingA);
    const auto ldb = static_cast<blasint>(gemm.leadingB);
    const auto ldc = static_cast<blasint>(gemm.leadingC);
    const CBLAS_TRANSPOSE transposeA = gemm.transposeA ? CblasTrans : CblasNoTrans;
    const CBLAS_TRANSPOSE transposeB = gemm.transposeB ? CblasTrans : CblasNoTrans;
    const T beta = accumulate ? 1 : 0;
    if constexpr (std::is_same_v<T, double>)
        cblas_dgemm(CblasRowMajor, transposeA, transposeB, m, n, k, 1, a, lda, b, ldb, beta, c, ldc);
    else if (openBlasIsTuned)
        cblas_sgemm(CblasRowMajor, transposeA, transposeB, m, n, k, 1, a, lda, b, ldb, beta, c, ldc);
    else
        return dnnl_sgemm(gemm.transposeA ? 'T' : 'N', gemm.transposeB ? 'T' : 'N', m, n, k, 1, a, lda, b, ldb, beta, c,
                          ldc) == dnnl_success;
    return true;
}
} // namespace

template <typename T>
void Multiply(const Gemm& gemm, const T* a, const T* b, T* c, bool accumulate)
{
    constexpr auto limit = static_cast<size_t>(std::numeric_limits<blasint>::max());
    if (std::max({gemm.m, gemm.n, gemm.k}) > limit)
        ThrowInvalidArgument("a product of {} x {} x {} has a dimension above the limit of {}", gemm.m, gemm.n, gemm.k,
                             limit);

    // Each task takes a band of the result's longer side, so that the larger operand is packed only once.
    constexpr size_t multiplyAddsPerElementOfWork = 32;
    const size_t tasks = TaskCount(gemm.batch * gemm.m * gemm.n * gemm.k / multiplyAddsPerElementOfWork);
    const bool splitsRows = gemm.m > gemm.n;
    std::atomic<bool> failed = false;
    ParallelFor(tasks, splitsRows ? gemm.m : gemm.n, 16, [&](size_t /*task*/, Range band) {
        Gemm part = gemm;
        (splitsRows ? part.m : part.n) = band.Size();
        const size_t row = splitsRows ? band.begin : 0;
        const size_t column = splitsRows ? 0 : band.begin;
        const T* partA = a + (gemm.transposeA ? row : row * gemm.leadingA);
        const T* partB = b + (gemm.transposeB ? column * gemm.leadingB : column);
        T* partC = c + row * gemm.leadingC + column;
        for (size_t i = 0; i < gemm.batch; ++i)
            if (!MultiplyOnce(part, partA + i * gemm.strideA, partB + i * gemm.strideB, partC + i * gemm.strideC,
                              accumulate || (i > 0 && gemm.strideC == 0)))
                failed = true;
    });
    if (failed)
        ThrowRuntimeError("out of memory in a product of {} x {} x {}", gemm.m, gemm.n, gemm.k);
}

template void Multiply(const Gemm&, const float*, const float*, float*, bool);
template void Multiply(const Gemm&, const double*, const double*, double*, bool);

std::unique_ptr<Kernel> MakeKernel(const ir::MatMul& /*product*/, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&instruction]<typename T>(const KernelCall& call) {
        Multiply(DescribeGemm(instruction, call.rows), call.Input<T>(0), call.Input<T>(1), call.Output<T>());
    });
}
} // namespace lockstep::cpu
