// Kernels that only move or convert elements.
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"

#include <algorithm>

namespace lockstep::cpu
{
namespace
{
struct SourceAxis
{
    size_t extent;
    size_t stride;
};

// Returns the result's axes, slowest first. Adjacent axes are merged if they are also adjacent in the source.
std::vector<SourceAxis> SourceAxes(const ir::Dims& source, const std::vector<size_t>& order)
{
    std::vector<SourceAxis> axes;
    for (const size_t axis : order)
    {
        const SourceAxis next{source[axis], ir::Product(std::span(source).subspan(axis + 1))};
        if (!axes.empty() && axes.back().stride == next.extent * next.stride)
            axes.back() = {axes.back().extent * next.extent, next.stride};
        else
            axes.push_back(next);
    }
    return axes;
}

// Copies elements in the order of `axes`, and returns the end of what it wrote.
template <typename T>
T* Gather(std::span<const SourceAxis> axes, const T* source, T* result)
{
    const auto [extent, stride] = axes.front();
    for (size_t i = 0; i < extent; ++i)
    {
        if (axes.size() == 1)
            *result++ = source[i * stride];
        else
            result = Gather(axes.subspan(1), source + i * stride, result);
    }
    return result;
}

template <typename T>
void CopyPiece(const ir::Splice::Piece& piece, size_t width, const T* source, T* result)
{
    const size_t run = piece.from.step == 1 && piece.to.step == 1 ? piece.count : 1;
    for (size_t i = 0; i < piece.count; i += run)
        std::copy_n(source + piece.from[i] * width, run * width, result + piece.to[i] * width);
}
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Transpose& transpose, const ir::Instruction& instruction)
{
    const ir::Type& type = instruction.inputs[0];
    return KernelFrom(instruction,
                      [&type, axes = SourceAxes(type.dims, transpose.order)]<typename T>(const KernelCall& call) {
                          const size_t size = type.RowSize();
                          ParallelForEach(TaskCount(type.Size(call.rows)), type.Rows(call.rows), [&](size_t row) {
                              Gather<T>(axes, call.Input<T>(0) + row * size, call.Output<T>() + row * size);
                          });
                      });
}

std::unique_ptr<Kernel> MakeKernel(const ir::Splice& splice, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&splice, &instruction]<typename T>(const KernelCall& call) {
        const ir::Type& type = instruction.outputs[0];
        const size_t width = ir::Product(std::span(type.dims).subspan(splice.axis + 1));
        const size_t blockSize = type.dims[splice.axis] * width;
        const size_t size = type.Size(call.rows);
        const bool leavesGaps = splice.LeavesGaps(type.dims);
        ParallelForEach(TaskCount(size), size / blockSize, [&](size_t block) {
            T* result = call.Output<T>() + block * blockSize;
            if (leavesGaps)
                std::fill_n(result, blockSize, T{0});
            for (size_t operand = 0; operand < splice.pieces.size(); ++operand)
                CopyPiece(splice.pieces[operand], width,
                          call.Input<T>(operand) + block * instruction.inputs[operand].dims[splice.axis] * width,
                          result);
        });
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::Convert& /*convert*/, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&source = instruction.inputs[0]]<typename To>(const KernelCall& call) {
        WithElementType(source.element, [&]<typename From> {
            std::copy_n(call.Input<From>(0), source.Size(call.rows), call.Output<To>());
        });
    });
}
} // namespace lockstep::cpu
