// Generates a kernel for each fused program. Reductions accumulate in double and in a fixed order, without atomics.
#include "Backends/Gpu/Kernels.h"
#include "Base/Arithmetic.h"

#include <fmt/core.h>

#include <bit>

namespace lockstep::gpu
{
namespace
{
#define LOCKSTEP_TEXT(name, operands, formula) #formula,
constexpr std::array Formulas{LOCKSTEP_ELEMENT_OPS(LOCKSTEP_TEXT)};
#undef LOCKSTEP_TEXT

// The axes of `space`, rows first, with the strides of a tensor that broadcasts to it.
std::vector<StridedAxis> AxesOf(const ir::Type& tensor, const ir::Type& space)
{
    const ir::Dims dims = ir::PaddedToRank(tensor.dims, space.dims.size());
    std::vector<StridedAxis> axes{{1, tensor.HasRows() ? tensor.RowSize() : 0}};
    for (size_t axis = 0; axis < dims.size(); ++axis)
        if (space.dims[axis] != 1)
            axes.push_back({space.dims[axis], dims[axis] == 1 ? 0 : ir::Product(std::span(dims).subspan(axis + 1))});
    return axes;
}

std::string PlaceIn(const ir::Strip& strip, const std::string& index)
{
    if (strip.IsWhole())
        return index;
    return fmt::format("({0}) / {1}ULL * {2}ULL + {3}ULL + ({0}) % {1}ULL", index, strip.count, strip.stride,
                       strip.first);
}

// Generates a function that computes element i, stores the results that are not reduced, and returns the last result.
std::string ElementFunction(const ir::Fused& fused, const ir::Instruction& instruction)
{
    std::string text = "inline T Element(const Arguments& arguments, Index i)\n{\n";
    size_t value = 0;
    for (const ir::Type& input : instruction.inputs)
    {
        const auto [type, strip] = fused.PartRead(value, input);
        text += fmt::format("    const T v{0} = arguments.At({0})[{1}];\n", value++,
                            PlaceIn(strip, Offset("i", AxesOf(type, fused.space))));
    }
    for (const double literal : fused.literals)
        text += fmt::format("    const T v{} = Number(__longlong_as_double({:#x}ULL));\n", value++,
                            std::bit_cast<uint64_t>(literal));
    for (const auto& [op, from] : fused.ops)
        text += fmt::format("    const T v{} = [](T a, T b, T c) {{ return {}; }}(v{}, v{}, v{});\n", value++,
                            Formulas.at(static_cast<size_t>(op)), from[0], from[1], from[2]);
    for (const ir::Fused::Result& result : fused.Unreduced())
        text += fmt::format("    arguments.At({})[{}] = v{};\n", instruction.inputs.size() + result.output,
                            PlaceIn(result.strip, "i"), result.value);
    return text + fmt::format("    return v{};\n}}\n", fused.results.back().value);
}

const char* FoldFunctions(ir::ReduceOp op)
{
    if (op == ir::ReduceOp::Sum)
        return "inline double Neutral() { return 0; }\ninline double Fold(double a, double b) { return a + b; }\n";
    if (op == ir::ReduceOp::Product)
        return "inline double Neutral() { return 1; }\ninline double Fold(double a, double b) { return a * b; }\n";
    return "inline double Neutral() { return MinusInfinity(); }\ninline double Fold(double a, double b) { return b > a "
           "? b : a; }\n";
}

// Each result's terms are divided into `parts`. For each part, `lanes` threads compute partial totals and combine them
// in a tree. Adjacent threads read adjacent elements, whether or not the fastest axis is reduced.
constexpr const char* ReduceMain = R"(
extern "C" __global__ void Main(const Arguments arguments)
{
    __shared__ double totals[BlockThreads];
    const Index results = arguments.numbers[0], terms = arguments.numbers[1], parts = arguments.numbers[2];
    const unsigned lanes = unsigned(arguments.numbers[3]), width = BlockThreads / lanes, thread = threadIdx.x;
    const unsigned lane = ReducesFastestAxis ? thread % lanes : thread / width;
    const unsigned laneStride = ReducesFastestAxis ? 1 : width;
    const Index tiles = (results + width - 1) / width * parts;
    for (Index tile = blockIdx.x; tile < tiles; tile += gridDim.x)
    {
        const Index part = tile % parts;
        const Index result = tile / parts * width + (ReducesFastestAxis ? thread / lanes : thread % width);
        double total = Neutral();
        for (Index term = part * lanes + lane; result < results && term < terms; term += parts * lanes)
            total = Fold(total, Element(arguments, ElementOf(result, term)));
        totals[thread] = total;
        for (unsigned half = lanes / 2; half > 0; half /= 2)
        {
            __syncthreads();
            if (lane < half)
                totals[thread] = Fold(totals[thread], totals[thread + half * laneStride]);
        }
        if (lane == 0 && result < results && parts == 1)
            arguments.At(Pointers - 2)[result] = static_cast<T>(totals[thread]);
        else if (lane == 0 && result < results)
            arguments.At<double>(Pointers - 1)[part * results + result] = totals[thread];
        __syncthreads();
    }
}
)";

constexpr const char* FoldParts = R"(
inline void Element(const Arguments& arguments, Index i)
{
    double total = Neutral();
    for (Index part = 0; part < arguments.numbers[1]; ++part)
        total = Fold(total, arguments.At<double>(1)[part * arguments.numbers[0] + i]);
    arguments.At(0)[i] = static_cast<T>(total);
}
)";

std::unique_ptr<Kernel> MakeReduction(const ir::Fused& fused, ir::ReduceOp op, const Target& target)
{
    const ir::Instruction& instruction = target.instruction;
    const std::vector<StridedAxis> ofSpace = AxesOf(fused.space, fused.space);
    const std::vector<StridedAxis> ofResult = AxesOf(instruction.outputs.back(), fused.space);
    std::vector<StridedAxis> kept;
    std::vector<StridedAxis> reduced;
    for (size_t axis = fused.space.HasRows() ? 0 : 1; axis < ofSpace.size(); ++axis)
        (ofResult[axis].stride == 0 ? reduced : kept).push_back(ofSpace[axis]);
    const bool reducesFastestAxis = ofResult.back().stride == 0;

    const DataType element = fused.space.element;
    auto* const reduce =
        target.backend.Compile(Prelude(element, instruction.inputs.size() + instruction.outputs.size() + 1, 4) +
                               FoldFunctions(op) + ElementFunction(fused, instruction) +
                               fmt::format("constexpr bool ReducesFastestAxis = {};\ninline Index ElementOf(Index "
                                           "result, Index term) {{ return {} + {}; }}",
                                           reducesFastestAxis, Offset("result", kept), Offset("term", reduced)) +
                               ReduceMain);
    auto* const foldParts =
        target.backend.Compile(EachElement(element, 2, 1, std::string(FoldFunctions(op)) + FoldParts));

    return KernelFrom([=, &fused](const KernelCall& call) {
        // The work is divided according to the sizes alone, so every model of GPU adds in the same order.
        constexpr size_t warp = 32;
        constexpr size_t enoughBlocks = 256;
        constexpr size_t termsPerThread = 8;
        const size_t results = target.instruction.outputs.back().Size(call.rows);
        const size_t terms = fused.space.Size(call.rows) / results;
        const size_t lanes = std::min(
            std::bit_ceil(terms), GpuBlockThreads / (reducesFastestAxis ? 1 : std::min(warp, std::bit_ceil(results))));
        const size_t tiles = CeilDivide(results, GpuBlockThreads / lanes);
        const size_t parts = std::min(CeilDivide(enoughBlocks, tiles), CeilDivide(terms, lanes * termsPerThread));

        std::vector<void*> pointers = InputsAndOutputs(call);
        pointers.push_back(call.workspace->Reserve<double>(parts == 1 ? 0 : parts * results));
        target.backend.Compute().Launch(reduce, {std::min(tiles * parts, MostBlocks), pointers,
                                                 std::array<uint64_t, 4>{results, terms, parts, lanes}});
        if (parts > 1)
            target.backend.ForEach(foldParts, results, std::span(pointers).last(2), std::array<uint64_t, 1>{parts});
    });
}
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Fused& fused, const Target& target)
{
    if (fused.reduction)
        return MakeReduction(fused, *fused.reduction, target);
    const size_t pointers = target.instruction.inputs.size() + target.instruction.outputs.size();
    return KernelOver(fused.space, target,
                      EachElement(fused.space.element, pointers, 0, ElementFunction(fused, target.instruction)));
}
} // namespace lockstep::gpu
