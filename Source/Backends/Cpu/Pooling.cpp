// The kernels for pooling and its gradient, which divide the images among the threads.
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"
#include "Backends/Cpu/Simd.h"

namespace lockstep::cpu
{
std::unique_ptr<Kernel> MakeKernel(const ir::Pool& pool, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&pool, &instruction]<typename T>(const KernelCall& call) {
        const ir::Type& image = instruction.inputs[0];
        const size_t resultSize = instruction.outputs[0].RowSize();
        ParallelForEach(TaskCount(image.Size(call.rows)), image.Rows(call.rows), [&](size_t row) {
            Simd<T>().pool(pool, image.dims.back(), call.Input<T>(0) + row * image.RowSize(),
                           call.Output<T>() + row * resultSize);
        });
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::PoolGradient& gradient, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&gradient, &instruction]<typename T>(const KernelCall& call) {
        const ir::Type& image = instruction.inputs[0];
        const size_t resultSize = instruction.inputs[1].RowSize();
        const size_t tasks = TaskCount(image.Size(call.rows));
        const size_t scratchSize = RoundUp(image.dims.back(), Storage::Alignment);
        T* scratch = call.workspace->Reserve<T>(tasks * scratchSize);
        ParallelFor(tasks, image.Rows(call.rows), 1, [&](size_t task, Range range) {
            for (size_t row = range.begin; row < range.end; ++row)
                Simd<T>().poolGradient(gradient.pool, image.dims.back(), call.Input<T>(0) + row * image.RowSize(),
                                       call.Input<T>(1) + row * resultSize, call.Output<T>() + row * image.RowSize(),
                                       scratch + task * scratchSize);
        });
    });
}
} // namespace lockstep::cpu
