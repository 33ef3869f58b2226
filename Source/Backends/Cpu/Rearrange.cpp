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

// The result's axes, slowest first, with neighbours merged where they are neighbours in the source too.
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

// Returns the end of what it wrote.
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
} // namespace

std::unique_ptr<Kernel> MakeKernel(const ir::Transpose& transpose, const ir::Instruction& instruction)
{
    const ir::Type& type = instruction.inputs[0];
    return KernelFrom(
        instruction, [&type, axes = SourceAxes(type.dims, transpose.order)]<typename T>(const KernelCall& call) {
            const size_t size = type.RowSize();
            ParallelFor(TaskCount(type.Size(call.rows)), type.Rows(call.rows), 1, [&](size_t /*task*/, Range range) {
                for (size_t row = range.begin; row < range.end; ++row)
                    Gather<T>(axes, call.Input<T>(0) + row * size, call.Output<T>() + row * size);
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
