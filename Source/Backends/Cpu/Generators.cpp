// Kernels that generate their result: Iota and Random.
#include "Backends/Cpu/Kernels.h"
#include "Backends/Cpu/Parallel.h"
#include "Kernels/Philox.h"

namespace lockstep::cpu
{
std::unique_ptr<Kernel> MakeKernel(const ir::Iota& /*iota*/, const ir::Instruction& instruction)
{
    return KernelFrom(instruction, [&instruction]<typename T>(const KernelCall& call) {
        // The counter is a double, because a float would stop increasing at 2^24.
        std::iota(call.Output<T>(), call.Output<T>() + instruction.outputs[0].Size(call.rows), 0.0);
    });
}

std::unique_ptr<Kernel> MakeKernel(const ir::Random& random, const ir::Instruction& instruction)
{
    const ir::Type& type = instruction.outputs[0];
    return KernelFrom(instruction,
                      [&type, seed = random.seed, size = type.RowSize()]<typename T>(const KernelCall& call) {
                          const size_t rows = type.Rows(call.rows);
                          ParallelForEach(TaskCount(rows * size), rows, [&](size_t row) {
                              const auto position = static_cast<uint64_t>(call.Input<double>(0)[row]);
                              T* result = call.Output<T>() + row * size;
                              for (size_t first = 0; first < size; first += 4)
                              {
                                  const RandomWords words = RandomBlock(seed, position, first / 4);
                                  for (size_t i = 0; i < 4 && first + i < size; ++i)
                                      result[first + i] = UnitInterval(words[i]);
                              }
                          });
                      });
}
} // namespace lockstep::cpu
