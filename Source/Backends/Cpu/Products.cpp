#include "Backends/Cpu/Products.h"

#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/PackedProduct.h"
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

size_t TasksFor(const Gemm& gemm)
{
    constexpr size_t multiplyAddsPerElementOfWork = 32;
    return TaskCount(gemm.batch * gemm.m * gemm.n * gemm.k / multiplyAddsPerElementOfWork);
}

template <typename T>
void PackPanel(const Gemm& gemm, const T* b, Range columns, size_t width, T* panel)
{
    const size_t rowStride = gemm.transposeB ? 1 : gemm.leadingB;
    const size_t columnStride = gemm.transposeB ? gemm.leadingB : 1;
    for (size_t row = 0; row < gemm.k; ++row, panel += width)
    {
        for (size_t i = 0; i < columns.Size(); ++i)
            panel[i] = b[row * rowStride + (columns.begin + i) * columnStride];
        std::fill(panel + columns.Size(), panel + width, T{0});
    }
}

// In a scan, it packs a matrix without rows at the first step, and keeps that for the others.
template <typename T>
class ProductKernel final : public Kernel
{
public:
    explicit ProductKernel(const ir::Instruction& instruction) : m_instruction(instruction) {}

    void Run(const KernelCall& call) override
    {
        const Gemm gemm = DescribeGemm(m_instruction, call.rows);
        if (!call.iteration || m_instruction.inputs[1].HasRows() || gemm.transposeA)
            return Multiply(gemm, call.Input<T>(0), call.Input<T>(1), call.Output<T>());
        const size_t width = m_loops.width;
        T* panels = m_packed.Reserve<T>(RoundUp(gemm.n, width) * gemm.k);
        ParallelFor(TasksFor(gemm), gemm.n, width, [&](size_t /*task*/, Range band) {
            for (size_t first = band.begin; first < band.end; first += width)
            {
                const Range columns{first, std::min(first + width, band.end)};
                if (call.iteration == 0)
                    PackPanel(gemm, call.Input<T>(1), columns, width, panels + first * gemm.k);
                m_loops.multiply(gemm, call.Input<T>(0), panels + first * gemm.k, call.Output<T>() + first,
                                 columns.Size());
            }
        });
    }

private:
    const ir::Instruction& m_instruction;
    const PanelLoops<T>& m_loops = FastestPanelLoops<T>();
    Workspace m_packed;
};
} // namespace

template <typename T>
void Multiply(const Gemm& gemm, const T* a, const T* b, T* c, bool accumulate)
{
    constexpr auto limit = static_cast<size_t>(std::numeric_limits<blasint>::max());
    if (std::max({gemm.m, gemm.n, gemm.k}) > limit)
        ThrowInvalidArgument("a product of {} x {} x {} has a dimension above the limit of {}", gemm.m, gemm.n, gemm.k,
                             limit);

    // Each task takes a band of the result's longer side, so that the larger operand is packed only once.
    const size_t tasks = TasksFor(gemm);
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
    return WithElementType(instruction.outputs[0].element, [&]<typename T>() -> std::unique_ptr<Kernel> {
        return std::make_unique<ProductKernel<T>>(instruction);
    });
}
} // namespace lockstep::cpu
