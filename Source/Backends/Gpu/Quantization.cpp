// Quantization as GPU kernels, so that only the quantized bits have to leave the GPU.
#include "Backends/Gpu/GpuBackend.h"
#include "Backends/Gpu/Kernels.h"
#include "Backends/Gpu/Sources.h"

#include <bit>

namespace lockstep
{
namespace
{
// The kernel arguments that follow the first number.
struct PackingNumbers
{
    PackedLayout layout;
    PackedTerms terms;
};
using PackingWords = std::array<uint64_t, sizeof(PackingNumbers) / sizeof(uint64_t)>;

std::string WithPacking(const char* body)
{
    return gpu::WithoutHeaders(gpu::QuantizationText) + R"(
inline lockstep::PackedLayout LayoutOf(const Arguments& a)
{
    return {a.numbers[1], a.numbers[2], a.numbers[3], a.numbers[4], a.numbers[5], a.numbers[6], a.numbers[7]};
}
)" + body;
}

// The first number is how many threads share a column. Threads that have no column must still reach the barriers.
constexpr const char* BoundsMain = R"(
extern "C" __global__ void Main(const Arguments a)
{
    __shared__ T totals[BlockThreads];
    const unsigned lanes = unsigned(a.numbers[0]), thread = threadIdx.x, lane = thread % lanes;
    const lockstep::PackedLayout layout = LayoutOf(a);
    const Index width = BlockThreads / lanes;
    const auto total = [&](T own) {
        __syncthreads();
        totals[thread] = own;
        for (unsigned half = lanes / 2; half > 0; half /= 2)
        {
            __syncthreads();
            if (lane < half)
                totals[thread] += totals[thread + half];
        }
        __syncthreads();
        return totals[thread - lane];
    };
    for (Index first = blockIdx.x * width; first < layout.columns; first += gridDim.x * width)
    {
        const Index column = first + thread / lanes;
        const bool exists = column < layout.columns;
        const Index start = exists ? column * layout.rows : 0;
        T bounds[2];
        lockstep::FindBounds<T>(layout, a.At(0) + start, a.At(1) + start, exists ? lane : layout.rows, lanes, total, bounds);
        if (exists && lane == 0)
            for (int i = 0; i < 2; ++i)
                lockstep::PackedColumn<T>(layout, a.pointers[2], column).bounds[i] = bounds[i];
    }
}
)";

constexpr const char* PackGroup = R"(
inline void Element(const Arguments& a, Index i)
{
    const lockstep::PackedLayout layout = LayoutOf(a);
    const Index column = i / layout.Groups(), group = i % layout.Groups(), start = column * layout.rows;
    lockstep::PackGroups<T>(layout, a.At(0) + start, a.At(1) + start, {layout, a.pointers[2], column}, group, group + 1);
}
)";

constexpr const char* UnpackElement = R"(
inline void Element(const Arguments& a, Index i)
{
    const lockstep::PackedLayout layout = LayoutOf(a);
    const Index row = i % layout.rows;
    lockstep::SumPackedRows<T>(layout, {a.numbers[8], a.numbers[9], a.numbers[10]}, a.pointers[0], i / layout.rows, a.At(1), row, row + 1);
}
)";
} // namespace

void GpuBackend::Pack(const PackCall& call) const
{
    const auto lock = m_gpu.Lock();
    const PackedLayout& layout = call.layout;
    const std::array pointers{const_cast<void*>(call.values), call.residuals, call.packed};
    const auto words = std::bit_cast<PackingWords>(PackingNumbers{layout, {}});

    const size_t lanes = std::min(std::bit_ceil(CeilDivide(layout.rows, 8)), GpuBlockThreads);
    std::array<uint64_t, 1 + PackingWords().size()> numbers{lanes};
    std::ranges::copy(words, numbers.begin() + 1);
    auto* const bounds = Lookup({"bounds", call.element, 0}, [&] {
        return gpu::Prelude(call.element, pointers.size(), numbers.size()) + WithPacking(BoundsMain);
    });
    Compute().Launch(
        bounds, {std::min(CeilDivide(layout.columns * lanes, GpuBlockThreads), gpu::MostBlocks), pointers, numbers});

    auto* const pack = Lookup({"pack", call.element, 0}, [&] {
        return gpu::EachElement(call.element, pointers.size(), words.size(), WithPacking(PackGroup));
    });
    ForEach(pack, layout.columns * layout.Groups(), pointers, words);
}

void GpuBackend::Unpack(const UnpackCall& call) const
{
    const auto lock = m_gpu.Lock();
    const auto words = std::bit_cast<PackingWords>(PackingNumbers{call.layout, call.terms});
    auto* const unpack = Lookup({"unpack", call.element, 0}, [&] {
        return gpu::EachElement(call.element, 2, words.size(), WithPacking(UnpackElement));
    });
    ForEach(unpack, call.layout.columns * call.layout.rows, std::array{call.packed, call.sums}, words);
}
} // namespace lockstep
